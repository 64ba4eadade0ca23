"""Mean average precision, against COCO JSON, Darknet's label files or the `fp32` detections."""

from yolotrt.regression.evaluation.plot import save_plot
from yolotrt.regression.evaluation.result import ClassScore, Evaluation
from yolotrt.regression.evaluation.scoring import evaluate
from yolotrt.vision.accuracy import Counts

__all__ = ["ClassScore", "Counts", "Evaluation", "evaluate", "save_plot"]
