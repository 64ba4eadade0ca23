"""Programs for `cv2.dnn`, and what they gave with OpenCV 4.14.

To record them again, with that OpenCV: python -m tests.compat.opencv_dnn
"""

import json
import tempfile
from pathlib import Path

import cv2
import numpy as np

from tests.support import DOG, ROOT
from tests.weights import ensure
from yolotrt.darknet.catalog import BUILT_IN
from yolotrt.darknet.network import read_cfg
from yolotrt.regression.seeded import write_weights

RECORDED = Path(__file__).with_suffix(".json")
SIZE = (224, 160)
DETECTIONS = {
    "plain": ({"scale": 1 / 255, "swapRB": True}, (0.1, 0.4)),
    "BGR, no NMS": ({"scale": 1 / 255}, ()),
    "rounded scale, mean": ({"scale": 0.00392, "mean": (9, 20, 3), "swapRB": True}, (0.3, 0.2)),
    "cropped": ({"scale": 1 / 255, "mean": 20, "swapRB": True, "crop": True}, (0.2, 0.4)),
    "nothing": ({"scale": 1 / 255}, (0.999, 0.4)),
}


def files(model, folder):
    """A cfg and its weights. `keys` has the two keys that only OpenCV reads."""
    if model == "region":
        cfg = ROOT / "tests" / "networks" / "kinds" / "softmax.cfg"
        write_weights(read_cfg(cfg), folder / "region.weights", 0, "alexeyab")
        return str(cfg), str(folder / "region.weights")
    built_in = BUILT_IN["yolov3-tiny" if model == "keys" else model]
    keys = "thresh=0.03\nnms_threshold=0.3\n" if model == "keys" else ""
    (folder / "a.cfg").write_text(built_in.cfg.read_text().replace("[yolo]\n", f"[yolo]\n{keys}"))
    return str(folder / "a.cfg"), str(ensure() / built_in.filename)


def forward(dnn, net):
    """The layer names, and of each output its shape, some rows, and the scores that are not 0."""
    frame, names = cv2.imread(str(DOG)), net.getLayerNames()
    heads = [names[number - 1] for number in net.getUnconnectedOutLayers()]
    net.setInput(dnn.blobFromImages([frame, frame[::-1]], 1 / 255, SIZE, swapRB=True))
    outputs = net.forward(heads)
    net.setInput(dnn.blobFromImage(frame, 1, SIZE, swapRB=True), scalefactor=1 / 255, mean=7)
    numbers = []
    for output in (*outputs, net.forward()):
        rows = output.reshape(-1, output.shape[-1])
        scores = rows[:, 5:][rows[:, 5:] > 0]
        numbers += [*output.shape, *rows[::97, :5].flat, len(scores), *scores[:30]]
    last = net.getLayer(net.getLayerId(names[-1])).type
    return {"names": " ".join([*names, *heads, last]), "numbers": np.round(numbers, 6).tolist()}


def detect(dnn, net):
    frame, model, results = cv2.imread(str(DOG)), dnn.DetectionModel(net), {}
    for case, (settings, thresholds) in DETECTIONS.items():
        model.setInputParams(size=SIZE, **settings)
        results[case] = model.detect(frame, *thresholds)
    model.setInputSize(*SIZE).setInputSwapRB(True)
    model.setNmsAcrossClasses(True)
    results["across classes"] = model.detect(frame, confThreshold=0.2, nmsThreshold=0.1)
    return results


if __name__ == "__main__":
    recorded = {}
    for model in ("keys", "region", "yolov4-tiny"):
        with tempfile.TemporaryDirectory() as scratch:
            net = cv2.dnn.readNetFromDarknet(*files(model, Path(scratch)))
        recorded[model] = forward(cv2.dnn, net)
    recorded["detect"] = detect(cv2.dnn, net)
    RECORDED.write_text(json.dumps(recorded, default=np.ndarray.tolist) + "\n")
