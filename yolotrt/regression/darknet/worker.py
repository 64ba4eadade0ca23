"""The process that loads libdarknet.so. It runs as a script and imports nothing of yolotrt.

Darknet exits or crashes on bad input, and loading it changes the process's floating-point mode,
so it never shares a process with the caller. The layouts of its `network` and `layer` depend on
the build, so nothing here reads them: settings come from Darknet's own cfg reader.
"""

from __future__ import annotations

import ctypes as c
import os
import pickle
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

HEADS = (b"[yolo]", b"[region]", b"[Gaussian_yolo]")
NMS_KINDS = {b"greedynms": 1, b"diounms": 2}
CORNERS_NMS = 3


class Refusal(Exception):
    """Why a request cannot be served, in words for the user."""


class Image(c.Structure):
    _fields_ = (("w", c.c_int), ("h", c.c_int), ("c", c.c_int), ("data", c.POINTER(c.c_float)))

    @classmethod
    def over(cls, planes: Floats) -> Image:
        channels, height, width = planes.shape
        return cls(width, height, channels, planes.ctypes.data_as(c.POINTER(c.c_float)))

    def copy(self) -> Floats:
        return np.ctypeslib.as_array(self.data, (self.c, self.h, self.w)).copy()


class Detection(c.Structure):
    """The start of `detection`, which is the same in both forks."""

    _fields_ = (("box", c.c_float * 4), ("classes", c.c_int), ("scores", c.POINTER(c.c_float)))


class Section(c.Structure):
    _fields_ = (("kind", c.c_char_p), ("options", c.c_void_p))


class List(c.Structure):
    _fields_ = (("size", c.c_int),)


class Library:
    """One libdarknet.so and the network that it has loaded. Public methods are the requests."""

    def open(self, path: str) -> tuple[str, bool]:
        """Load the library. Gives the variant's name and whether it is a GPU build."""
        try:
            self.library = c.CDLL(path)
        except OSError as error:
            reason = str(error).removeprefix(f"{path}: ")
            raise Refusal(f"cannot be loaded: {reason}; give a libdarknet.so built here") from error
        if hasattr(self.library, "darknet_load_neural_network"):
            raise Refusal(
                "is hank-ai's Darknet, which cannot be run from its library; give the -out file of"
                " its `detector test` to `record --import`, or check what predict() gives with"
                " `verify --detections` against `record --snapshot --darknet hank-ai`"
            )
        needed = ("read_cfg", "load_network", "get_network_boxes", "get_network_image_layer")
        if not all(hasattr(self.library, name) for name in needed):
            raise Refusal(
                "is not the libdarknet.so of pjreddie's or AlexeyAB's Darknet, with all its"
                " functions exported; build one with make LIBSO=1"
            )
        self.alexeyab = hasattr(self.library, "load_network_custom")
        gpu = hasattr(self.library, "forward_network_gpu")
        return "alexeyab" if self.alexeyab else "pjreddie-gpu" if gpu else "pjreddie", gpu

    def load(self, cfg: bytes, weights: bytes) -> tuple[tuple[int, int, int], int, bool]:
        """Load a network. Gives its input's shape, its class count and whether it letterboxes."""
        if self.alexeyab:
            self.net = c.c_void_p(self._call("load_network_custom", c.c_void_p, cfg, weights, 0, 1))
        else:
            self.net = c.c_void_p(self._call("load_network", c.c_void_p, cfg, weights, 0))
            self._call("set_batch_network", None, self.net, 1)
        sections = self._call("read_cfg", c.POINTER(List), cfg)
        array = self._call("list_to_array", c.POINTER(c.POINTER(Section)), sections)
        net, *self.sections = (array[i].contents for i in range(sections.contents.size))
        heads = [section for section in self.sections if section.kind in HEADS]
        self.head = heads[-1] if heads else None
        self.classes = self._integer(self.head, b"classes", 20) if self.head else 0
        self.letterbox = not self.alexeyab or bool(self._integer(net, b"letter_box", 0))
        channels, height, width = (
            self._integer(net, key, 0) for key in (b"channels", b"height", b"width")
        )
        self.shape = channels, height, width
        return self.shape, self.classes, self.letterbox

    def decode(self, path: bytes) -> NDArray[np.uint8]:
        """A picture file as Darknet reads it: RGB planes, or one grey plane."""
        channels = self.shape[0]
        image = self._call("load_image", Image, path, 0, 0, channels if self.alexeyab else 3)
        planes = self._take(image)[:channels]
        if os.path.exists("bad.list"):  # it has gone on with a blank picture
            os.remove("bad.list")
            raise Refusal("cannot decode this kind of picture; save it as PNG or JPEG")
        pixels: NDArray[np.uint8] = np.rint(planes * 255).astype(np.uint8)
        return pixels

    def resize(self, pixels: NDArray[np.uint8]) -> Floats:
        """The network input for a picture's planes."""
        planes = np.ascontiguousarray(pixels / 255.0, np.float32)
        function = "letterbox_image" if self.letterbox else "resize_image"
        _, height, width = self.shape
        return self._take(self._call(function, Image, Image.over(planes), width, height))

    def predict(self, tensor: Floats) -> None:
        tensor = np.ascontiguousarray(tensor)
        function = "network_predict_ptr" if self.alexeyab else "network_predict"
        self._call(function, None, self.net, Image.over(tensor).data)

    def layers(self) -> list[Floats]:
        """Every layer's output for the last prediction. A head's entry is its input."""
        net = _by_value(self.net) if self.alexeyab else self.net
        outputs: list[Floats] = []
        for index, section in enumerate(self.sections):
            if section.kind in HEADS:
                outputs.append(outputs[-1])
                continue
            image = self._call("get_network_image_layer", Image, net, index)
            if not image.data:
                raise Refusal(f"gives no output for layer {index}; does this fork know the cfg?")
            if self.alexeyab and (blur := self._integer(section, b"antialiasing", 0)):
                # The size reported is that before the blur, which takes the stride.
                stride = self._integer(section, b"stride", 1)
                cut = 2 if blur == 2 else 1
                image.w = (image.w - cut) // self._integer(section, b"stride_x", stride) + 1
                image.h = (image.h - cut) // self._integer(section, b"stride_y", stride) + 1
            outputs.append(image.copy())
        return outputs

    def boxes(self, width: int, height: int, conf: float, iou: float) -> tuple[Floats, Floats]:
        """Relative centres and sizes, and scores by class, for the last prediction."""
        count = c.c_int()
        thresholds = c.c_float(conf), c.c_float(0.5)
        arguments = self.net, width, height, *thresholds, None, 1, c.byref(count), self.letterbox
        start = self._call("get_network_boxes", c.c_void_p, *arguments)
        stride = self._stride(start) if count.value > 1 else 0
        if self.head and iou < 1:
            self._suppress(self.head, c.c_void_p(start), count, self.classes, c.c_float(iou))
        boxes = np.empty((count.value, 4), np.float32)
        scores = np.empty((count.value, self.classes), np.float32)
        for row in range(count.value):
            detection = Detection.from_address(start + row * stride)
            boxes[row], scores[row] = detection.box, detection.scores[: self.classes]
        self._call("free_detections", None, c.c_void_p(start), count)
        return boxes, scores

    def _suppress(self, head: Section, *arguments: Any) -> None:
        name = self._option(head, b"nms_kind") if self.alexeyab else None
        kind = 0 if head.kind == b"[region]" else NMS_KINDS.get(name or b"", 0)
        if name == b"cornersnms" and head.kind == b"[Gaussian_yolo]":
            kind = CORNERS_NMS
        if not kind:
            self._call("do_nms_sort", None, *arguments)
            return
        lookup = c.c_void_p(head.options), b"beta_nms", c.c_float(0.6)
        beta = self._call("option_find_float_quiet", c.c_float, *lookup)
        self._call("diounms_sort", None, *arguments, kind, c.c_float(beta))

    def _stride(self, start: int) -> int:
        """The size of `detection`, which grew over AlexeyAB's versions: where the second begins."""
        for stride in range(48, 136, 8):
            second = Detection.from_address(start + stride)
            if not self.alexeyab or (second.classes == self.classes and second.scores):
                return stride
        raise Refusal(
            "gave detections that cannot be read, as it does when the network computes NaN; check"
            " the weights, and that it was built from AlexeyAB's own sources"
        )

    def _option(self, section: Section, key: bytes) -> bytes | None:
        value: bytes | None = self._call(
            "option_find", c.c_char_p, c.c_void_p(section.options), key
        )
        return value

    def _integer(self, section: Section, key: bytes, default: int) -> int:
        options = c.c_void_p(section.options)
        return int(self._call("option_find_int_quiet", c.c_int, options, key, default))

    def _take(self, image: Image) -> Floats:
        planes = image.copy()
        self._call("free_image", None, image)
        return planes

    def _call(self, name: str, result: Any, *arguments: Any) -> Any:
        if not hasattr(self.library, name):
            raise Refusal(f"has no {name}; build it from newer sources")
        function = getattr(self.library, name)
        function.restype = result
        return function(*arguments)


def _by_value(pointer: c.c_void_p) -> Any:
    """A struct of unknown size from malloc, as the argument of a function that takes a copy."""
    if sys.platform == "win32":  # its calling convention passes a large struct as a pointer
        return pointer
    name = "malloc_size" if sys.platform == "darwin" else "malloc_usable_size"
    size = getattr(c.CDLL(None), name)(pointer)  # a copy that is too long does no harm
    opaque = type("Network", (c.Structure,), {"_fields_": [("bytes", c.c_char * size)]})
    return c.cast(pointer, c.POINTER(opaque)).contents


def serve(folder: str) -> None:
    """Answer each (request, arguments) with (refusal, result) until the caller hangs up."""
    os.chdir(folder)
    # Darknet prints and may wait for a key, so it gets the log and no input in place of the pipes.
    with open(os.dup(0), "rb") as requests, open(os.dup(1), "wb") as answers:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        library = Library()
        while requests.peek(1):
            request, arguments = pickle.load(requests)
            answer: tuple[str | None, Any]
            try:
                answer = None, getattr(library, request)(*arguments)
            except Refusal as refusal:
                answer = str(refusal), None
            pickle.dump(answer, answers)
            answers.flush()


if __name__ == "__main__":
    serve(sys.argv[1])
