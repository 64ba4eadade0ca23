"""Loads a network and runs it."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from yolotrt.compat.darknet.boxes import (
    BOX,
    DETECTION,
    Prediction,
    decode_detection,
    do_nms_sort,
    remove_negatives,
)
from yolotrt.compat.darknet.display import Colour, class_colors
from yolotrt.compat.darknet.images import IMAGE, letterbox_image, planes, resized
from yolotrt.darknet.formats.data_file import DataFile
from yolotrt.darknet.names import read_names
from yolotrt.darknet.ops import Array
from yolotrt.detector import Detector
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike
from yolotrt.runtimes.base import NetworkInput
from yolotrt.vision.postprocess import Postprocessor

Path = PathLike | bytes

_defaults: dict[str, Any] = {"darknet": "alexeyab"}
"""Arguments of every `Detector` that is made here."""


class METADATA(NamedTuple):
    classes: int
    names: list[bytes]


class DETNUMPAIR(NamedTuple):
    num: int
    dets: list[DETECTION]


class Network:
    """What stands in for the pointer to Darknet's network."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self.spec = detector.spec
        self.latest: Array | None = None
        """The input that `predict_image` was given last."""
        self._decoders = {
            letterbox: Postprocessor(replace(self.spec, letterbox=letterbox))
            for letterbox in (False, True)
        }

    def stretched(self, image: IMAGE) -> Array:
        source = planes(image)
        if len(source) != self.spec.channels:
            raise YoloTrtError(
                f"the image has {len(source)} channels, and {self.spec.name} takes"
                f" {self.spec.channels}; make the image with as many"
            )
        return resized(source, self.spec.width, self.spec.height)

    def boxes(
        self, tensor: Array, w: int, h: int, thresh: float, relative: int = 0, letter: int = 0
    ) -> list[DETECTION]:
        """Run the network, and give the boxes whose objectness is above `thresh`."""
        decoder, runtime = self._decoders[bool(letter)], self.detector.pipeline.runtime
        candidates = runtime.run_one(NetworkInput(tensor), decoder.logit_threshold(thresh))
        table = decoder.decode(candidates._replace(sizes=[(w, h)]), thresh)
        table = table[candidates.numbers.argsort()]
        table = table[table[:, 4] > thresh]
        if not relative:
            table[:, :4] *= np.array([w, h, w, h], np.float32)
        return [DETECTION(BOX(*row[:4].tolist()), float(row[4]), row[5:]) for row in table]


def load_network(
    config_file: Path, data_file: Path, weights: Path, batch_size: int = 1, **options: Any
) -> tuple[Network, list[str], dict[str, Colour]]:
    """Load a model, and give it with its class names and a colour for each name.

    Args:
        config_file, data_file, weights: The cfg, the .data file and the weights.
        batch_size: Has no effect, since `network_predict_batch` takes any number of pictures.
        options: Arguments of `Detector`, such as `precision` and `runtime`.

    Example:
        network, names, colors = load_network("my.cfg", "obj.data", "my.weights", precision="fp16")
    """
    names = DataFile(os.fsdecode(data_file)).file("names")
    network = load_net(config_file, weights, **{"names": names, **options})
    return network, list(network.spec.names), class_colors(network.spec.names)


def load_net(cfg: Path, weights: Path, clear: int = 0, batch: int = 1, **options: Any) -> Network:
    """`load_network` without the names. `clear` and `batch` have no effect."""
    return Network(Detector(os.fsdecode(cfg), os.fsdecode(weights), **_defaults | options))


load_net_custom = load_net


def load_meta(data_file: Path) -> METADATA:
    """The number of classes and their names as bytes, from a .data file."""
    names = read_names(DataFile(os.fsdecode(data_file)).file("names"))
    return METADATA(len(names), [name.encode() for name in names])


def set_gpu(index: int) -> None:
    """Choose the GPU for the networks that are loaded from now on."""
    _defaults["device"] = index


def free_network_ptr(network: Network) -> None:
    """Free the model's memory."""
    network.detector.close()


def network_width(net: Network) -> int:
    return net.spec.width


def network_height(net: Network) -> int:
    return net.spec.height


def detect_image(
    network: Network,
    class_names: Sequence[str],
    image: IMAGE,
    thresh: float = 0.5,
    hier_thresh: float = 0.5,
    nms: float = 0.45,
) -> list[Prediction]:
    """Each detection's name, percentage as text, and centre, width and height in pixels.

    As in `darknet.py`, the image is stretched and NMS goes by plain IoU, whatever the cfg says,
    and the list is sorted by the text of the percentages.

    Args:
        network, class_names: What `load_network` gave.
        image: An `IMAGE` of any size.
        thresh: The score that a detection must exceed.
        hier_thresh: Has no effect, since it is for YOLO9000's class tree.
        nms: The IoU above which NMS removes a box. 0 turns NMS off.

    Example:
        detect_image(network, names, load_image(b"dog.jpg", 0, 0), thresh=0.25)
    """
    boxes = network.boxes(network.stretched(image), image.w, image.h, thresh)
    if nms:
        do_nms_sort(boxes, len(boxes), len(class_names), nms)
    predictions = decode_detection(remove_negatives(boxes, class_names, len(boxes)))
    return sorted(predictions, key=lambda prediction: prediction[1])


def predict_image(network: Network, image: IMAGE) -> None:
    """Stretch an image for `get_network_boxes`, which runs the network once it has a threshold."""
    network.latest = network.stretched(image).copy()


def predict_image_letterbox(network: Network, image: IMAGE) -> None:
    """`predict_image` with a letterbox. Pass `letter=1` to `get_network_boxes` after it."""
    predict_image(network, letterbox_image(image, network.spec.width, network.spec.height))


def get_network_boxes(
    network: Network,
    w: int,
    h: int,
    thresh: float,
    hier_thresh: float,
    class_map: None,
    relative: int,
    count: Any,
    letter: int,
) -> list[DETECTION]:
    """The boxes of the latest `predict_image`, before NMS.

    Args:
        w, h: The size of the picture.
        relative: Whether boxes are in fractions of the picture's sides, and not in pixels.
        count: A pointer to a `c_int`, or its `byref`, which receives the number of boxes.
        letter: Whether the picture was letterboxed.
    """
    if network.latest is None:
        raise YoloTrtError("get_network_boxes has no image yet; call predict_image first")
    boxes = network.boxes(network.latest, w, h, thresh, relative, letter)
    ctypes.cast(count, ctypes.POINTER(ctypes.c_int))[0] = len(boxes)
    return boxes


def network_predict_batch(
    network: Network,
    images: IMAGE,
    batch_size: int,
    w: int,
    h: int,
    thresh: float,
    hier_thresh: float,
    class_map: None,
    relative: int,
    letter: int,
) -> list[DETNUMPAIR]:
    """`get_network_boxes` for `batch_size` network inputs that lie in a row at `images.data`."""
    spec = network.spec
    tensors = np.ctypeslib.as_array(
        images.data, (batch_size, spec.channels, spec.height, spec.width)
    )
    found = (network.boxes(tensor, w, h, thresh, relative, letter) for tensor in tensors)
    return [DETNUMPAIR(len(boxes), boxes) for boxes in found]
