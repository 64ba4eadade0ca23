"""Mean average precision, against COCO JSON, Darknet's label files or the `fp32` detections."""

from yolotrt.regression.evaluation.plot import save_plot
from yolotrt.regression.evaluation.result import ClassScore, Evaluation
from yolotrt.regression.evaluation.scoring import evaluate

__all__ = ["ClassScore", "Evaluation", "evaluate", "save_plot"]
