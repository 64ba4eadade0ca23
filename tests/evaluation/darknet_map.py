"""Figures of `darknet detector map`, from a build of AlexeyAB's fork.

To record them again: python -m tests.evaluation.darknet_map PATH/TO/darknet

The labels are model-labelled: that Darknet saved them with yolov4-tiny at 608, a size at which its
detections differ enough from those under test to give hits, misses and duplicates.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2

from tests.support import PHOTOGRAPHS, debian
from tests.weights import ensure
from yolotrt.darknet.catalog import BUILT_IN

RECORDED = Path(__file__).with_suffix(".json")
VIEWS = {
    "whole": lambda pixels: pixels,
    "mirrored": lambda pixels: pixels[:, ::-1],
    "left": lambda pixels: pixels[:, : pixels.shape[1] * 2 // 3],
    "top": lambda pixels: pixels[: pixels.shape[0] * 2 // 3],
}
SETS = {
    "dog": [f"dog-{view}" for view in VIEWS],
    "photographs": [f"{name}-{view}" for name in PHOTOGRAPHS for view in ("whole", "mirrored")],
}
MODELS = ("yolov3-tiny", "yolov4-tiny", "yolov4-tiny-letterbox")


def write_set(folder, name, labels=()):
    """Lay out a set as Darknet's users do, in pictures that every decoder reads alike."""
    (folder / "obj").mkdir()
    for picture in SETS[name]:
        photograph, view = picture.split("-")
        pixels = VIEWS[view](cv2.imread(str(debian(f"{photograph}.jpg"))))
        cv2.imwrite(str(folder / "obj" / f"{picture}.bmp"), pixels)
        if labels:
            (folder / "obj" / f"{picture}.txt").write_text(labels[picture])
    (folder / "valid.txt").write_text("".join(f"obj/{picture}.bmp\n" for picture in SETS[name]))
    (folder / "obj.names").write_bytes(BUILT_IN["yolov3"].names.read_bytes())
    (folder / "obj.data").write_text("classes = 80\nvalid = valid.txt\nnames = obj.names\n")
    return folder / "obj.data"


def write_model(folder, model, settings=""):
    """A cfg and its weights. The first of two equal keys wins."""
    name = model.removesuffix("-letterbox")
    settings += "letter_box=1\n" * (name != model)
    cfg = folder / f"{model}.cfg"
    cfg.write_text(BUILT_IN[name].cfg.read_text().replace("[net]\n", f"[net]\n{settings}"))
    return cfg, ensure() / BUILT_IN[name].filename


def record(darknet, folder, name):
    def detector(command, *arguments, given=""):
        line = [darknet, "detector", command, "obj.data", *arguments, "-dont_show"]
        return subprocess.run(line, cwd=folder, input=given, capture_output=True, text=True).stdout

    write_set(folder, name)
    labeller = write_model(folder, "yolov4-tiny", "width=608\nheight=608\n")
    listed = (folder / "valid.txt").read_text()
    detector("test", *labeller, "-thresh", "0.1", "-save_labels", given=listed)
    figures = {"labels": {one: (folder / "obj" / f"{one}.txt").read_text() for one in SETS[name]}}
    for model in MODELS:
        printed = detector("map", *write_model(folder, model))
        classes = re.findall(r"name = (.*), ap = ([\d.]+)%", printed)
        figures[model] = {
            "map": float(re.search(r"\(mAP@0.50\) = ([\d.]+)", printed)[1]),
            "objects": int(re.search(r"unique_truth_count = (\d+)", printed)[1]),
            "percent": {name: float(ap) for name, ap in classes if float(ap)},
        }
    return figures


if __name__ == "__main__":
    sets = {}
    for name in SETS:
        with tempfile.TemporaryDirectory() as scratch:
            sets[name] = record(Path(sys.argv[1]).resolve(), Path(scratch), name)
    RECORDED.write_text(json.dumps(sets, indent=1) + "\n")
