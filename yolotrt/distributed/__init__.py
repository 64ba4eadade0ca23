"""Detection on a Ray cluster, with one actor for each GPU or CPU slot."""

from yolotrt.distributed.cluster import connected
from yolotrt.distributed.dataset import BatchDetector, detect_dataset
from yolotrt.distributed.scanning import check_sources, scan

__all__ = ["BatchDetector", "check_sources", "connected", "detect_dataset", "scan"]
