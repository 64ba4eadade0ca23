"""Programs for AlexeyAB's `darknet.py`, and what they gave with that module and its library.

To record them again: PYTHONPATH=PATH/TO/darknet python -m tests.compat.darknet_py
"""

import contextlib
import ctypes
import hashlib
import io
import json
import random
import tempfile
from pathlib import Path

import cv2
import numpy as np

from tests.evaluation.darknet_map import write_model
from tests.support import DOG
from yolotrt.darknet.catalog import BUILT_IN

RECORDED = Path(__file__).with_suffix(".json")
WIDTH, HEIGHT = 224, 160


def load(darknet, folder, **options):
    """A cfg whose `letter_box` and `nms_kind` the module must ignore."""
    cfg, weights = write_model(folder, "yolov4-tiny-letterbox", f"width={WIDTH}\nheight={HEIGHT}\n")
    (folder / "obj.data").write_text(f"classes=80\nnames={BUILT_IN['yolov3'].names}\n")
    cv2.imwrite(str(folder / "dog.bmp"), cv2.imread(str(DOG)))
    random.seed(3)
    return darknet.load_network(str(cfg), str(folder / "obj.data"), str(weights), 2, **options)


def predictions(darknet, network, names, folder):
    """For each way of running a network: the names, scores from 0 to 1, and boxes."""
    rgb = cv2.imread(str(DOG))[..., ::-1]
    small = np.ascontiguousarray(rgb[48:528:3, 48:720:3])
    inputs = np.float32([small, small[:, ::-1]]).transpose(0, 3, 1, 2).copy() / 255
    results = {}

    # The batch comes first, as Darknet shrinks its batch for good at the first single picture.
    images = darknet.IMAGE(WIDTH, HEIGHT, 3, inputs.ctypes.data_as(ctypes.POINTER(ctypes.c_float)))
    batch = darknet.network_predict_batch(network, images, 2, 640, 480, 0.05, 0.5, None, 0, 0)
    for at in range(2):
        darknet.do_nms_obj(batch[at].dets, batch[at].num, len(names), 0.45)
        results[f"batch {at}"] = darknet.remove_negatives(batch[at].dets, names, batch[at].num)
    darknet.free_batch_detections(batch, 2)

    def detect(image, **thresholds):
        found = darknet.detect_image(network, names, image, **thresholds)
        return [(name, float(percent) / 100, box) for name, percent, box in found]

    image = darknet.make_image(darknet.network_width(network), darknet.network_height(network), 3)
    darknet.copy_image_from_bytes(image, small.tobytes())
    results["bytes"] = detect(image, thresh=0.03)
    darknet.copy_image_from_bytes(image, small.ctypes.data_as(ctypes.c_char_p))
    darknet.rgbgr_image(image)
    results["pointer, BGR, no NMS"] = detect(image, thresh=0.2, nms=0)
    darknet.free_image(image)

    path = str(folder / "dog.bmp").encode()
    image = darknet.load_image(path, 0, 0)
    results["file"] = detect(image)
    results["resized file"] = detect(darknet.load_image(path, 300, 200), thresh=0.2)
    results["nothing"] = detect(image, thresh=0.999)

    count = ctypes.pointer(ctypes.c_int(0))
    darknet.predict_image_letterbox(network, image)
    boxes = darknet.get_network_boxes(network, image.w, image.h, 0.05, 0.5, None, 0, count, 1)
    darknet.do_nms_sort(boxes, count[0], len(names), 0.3)
    results["letterbox"] = darknet.remove_negatives(boxes, names, count[0])
    darknet.free_detections(boxes, count[0])
    return results


def display(darknet, colors):
    """What is printed and drawn. The lettering, which differs between OpenCVs, is off the top."""
    found = darknet.decode_detection(
        [("dog", 0.87036, (20.5, -19, 11, 61)), ("car", 0.5, (9,) * 4)]
    )
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        darknet.print_detections(found)
        darknet.print_detections(found, coordinates=True)
    drawn = darknet.draw_boxes(found[:1], np.zeros((30, 40, 3), np.uint8), colors)
    return {
        "printed": printed.getvalue(),
        "colour": list(colors["dog"]),
        "drawn": hashlib.sha256(drawn).hexdigest(),
    }


if __name__ == "__main__":
    import darknet

    with tempfile.TemporaryDirectory() as scratch:
        network, names, colors = load(darknet, Path(scratch))
        found = predictions(darknet, network, names, Path(scratch))
    RECORDED.write_text(
        json.dumps({"predictions": found, "display": display(darknet, colors)}) + "\n"
    )
