import numpy as np
import onnxruntime
import pytest

from tests.networks.kinds import CASES
from yolotrt.regression.golden import detections_from
from yolotrt.vision.nms import suppress


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    return {name: case.load(folder) for name, case in CASES.items()}


@pytest.fixture(scope="session")
def session():
    """Opens a graph in ONNX Runtime, as somebody without this package would."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return lambda graph: onnxruntime.InferenceSession(graph.SerializeToString(), options)


def detections_in(outputs, picture, names, index=0):
    """One picture's share of what a graph with NMS gave."""
    (count,) = outputs["count"][index]
    rows = zip(
        *(outputs[name][index, :count] for name in ("classes", "scores", "boxes")), strict=True
    )
    return detections_from(list(rows), names, *picture.shape[1::-1])


def after_nms(outputs, picture, names, conf, iou, nms_beta):
    """The detections in what a graph without NMS gave for one picture."""
    (boxes,), (scores,), (height, width) = outputs["boxes"], outputs["scores"], picture.shape[:2]
    rows = [(c, scores[row, c], boxes[row]) for row, c in np.argwhere(scores > conf)]
    found = detections_from(rows, names, width, height)
    corners = found.xyxy.T / np.float32([width, height] * 2)[:, None]
    corners = np.vstack([corners, (corners[2:] - corners[:2]).prod(axis=0)])
    return found[suppress(corners, found.class_id, iou, nms_beta)]
