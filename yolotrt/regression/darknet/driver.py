"""The caller's side of a real Darknet."""

from __future__ import annotations

import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolotrt import files
from yolotrt.darknet.variants import find_variant
from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.vision.pictures import read_picture

_NET_LINE = re.compile(rb"^[ \t]*\[[^\n]*\n", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Run:
    """What Darknet made of one picture or tensor."""

    input: NDArray[np.float32]
    """The network input, (C, H, W)."""
    layers: list[NDArray[np.float32]]
    """Each layer's (C, H, W) output, if asked for. A head's entry is its raw input."""
    detections: Detections


class Darknet:
    """The libdarknet.so of either fork, doing what that fork's `detector test` does.

    `size` is (width, height) and overrides the cfg's. Without `cfg`, only `variant` is known
    until `load` is called.
    """

    def __init__(
        self,
        library: files.PathLike,
        cfg: files.PathLike | None = None,
        weights: files.PathLike | None = None,
        size: tuple[int, int] | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self.library = Path(library)
        if not self.library.is_file():
            raise YoloTrtError(f"{library}: is not a file; give the path of a libdarknet.so")
        self._folder = Path(tempfile.mkdtemp(prefix="yolotrt-darknet-"))
        worker = Path(__file__).with_name("worker.py")
        with open(self._folder / "log", "wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, worker, self._folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        self._finalize = weakref.finalize(self, _end, self._process, self._folder)
        self._subject = "opening it"
        try:
            variant, gpu = self._ask("open", str(self.library.resolve()))
            self.variant = find_variant(variant)
            self.has_layers = not gpu
            if cfg is not None and weights is not None:
                self.load(cfg, weights, size, names)
        except BaseException:
            self.close()
            raise

    def load(
        self,
        cfg: files.PathLike,
        weights: files.PathLike,
        size: tuple[int, int] | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        """Load a network. Darknet checks nothing: a short weights file loads without a word."""
        with files.reading(cfg) as file, files.reading(weights):
            text = file.read()
        # The first of two equal keys wins, so these override the file's.
        settings = b"batch=1\nsubdivisions=1\n" + (
            b"width=%d\nheight=%d\n" % tuple(size) if size else b""
        )
        text = _NET_LINE.sub(lambda line: line[0] + settings, text, count=1)
        (self._folder / "network.cfg").write_bytes(text)
        self._subject = f"loading {cfg}"
        self.shape, classes, self.letterbox = self._ask(
            "load", b"network.cfg", self._link(weights, "weights")
        )
        self.names = tuple(names or map(str, range(classes)))

    def decode(self, path: files.PathLike) -> NDArray[np.uint8]:
        """A picture as this build's decoder reads it: BGR, or grey for a one-channel network."""
        self._subject = f"reading {path}"
        with files.reading(path):
            planes: NDArray[np.uint8] = self._ask("decode", self._link(path, "picture"))
        return planes[0] if len(planes) == 1 else np.dstack(tuple(planes[::-1]))

    def run(
        self,
        source: files.PathLike | NDArray[Any],
        conf: float | None = None,
        iou: float | None = None,
        *,
        layers: bool = False,
    ) -> Run:
        """Run a picture file, a BGR or grey uint8 array, or a float32 (C, H, W) network input.

        Darknet decodes a file itself, with stb_image unless it was built with OpenCV. The boxes
        for a network input are in pixels of that input.
        """
        if layers and not self.has_layers:
            raise YoloTrtError(
                f"{self.library}: is a GPU build, whose layer outputs cannot be read;"
                " build one with GPU=0"
            )
        array = source if isinstance(source, np.ndarray) else self.decode(source)
        self._subject = "running the network"
        if array.dtype == np.uint8:
            height, width = array.shape[:2]
            tensor = self._ask("resize", self._planes(array))
        elif array.dtype == np.float32 and array.shape == self.shape:
            tensor, (_, height, width) = array, array.shape
        else:
            raise YoloTrtError(
                f"Darknet needs a uint8 picture or a float32 input of shape {self.shape},"
                f" not {array.dtype} of shape {array.shape}"
            )
        self._ask("predict", tensor)
        outputs = self._ask("layers") if layers else []
        return Run(tensor, outputs, self.detections((width, height), conf, iou))

    def detections(
        self, size: tuple[int, int], conf: float | None = None, iou: float | None = None
    ) -> Detections:
        """The last run's detections in a picture of this size. An `iou` of 1 suppresses nothing."""
        conf = self.variant.conf if conf is None else conf
        iou = self.variant.iou if iou is None else iou
        boxes, scores = self._ask("boxes", *size, conf, iou)
        rows, classes = np.nonzero(scores > np.float32(conf))
        centres, sizes = np.hsplit(boxes[rows].astype(np.float64), 2)
        xyxy = np.hstack([centres - sizes / 2, centres + sizes / 2]) * (*size, *size)
        found = Detections(xyxy, scores[rows, classes], classes, self.names, *size)
        return found[np.argsort(-found.confidence, kind="stable")]

    def close(self) -> None:
        self._finalize()

    def __enter__(self) -> Darknet:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _planes(self, picture: NDArray[np.uint8]) -> NDArray[Any]:
        picture = read_picture(picture, grey=self.shape[0] == 1)
        if picture.ndim == 2:
            return np.stack([picture] * self.shape[0])
        return picture.transpose(2, 0, 1)[::-1]

    def _link(self, path: files.PathLike, name: str) -> bytes:
        """A plain name for a file: Darknet copies names into short buffers and shell commands."""
        link = self._folder / name
        link.unlink(missing_ok=True)
        with suppress(OSError):
            link.symlink_to(Path(path).resolve())
        if not link.exists():  # Windows lets few users make links
            shutil.copyfile(path, link)
        return os.fsencode(name)

    def _ask(self, request: str, *arguments: object) -> Any:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        try:
            pickle.dump((request, arguments), requests)
            requests.flush()
            refusal, result = pickle.load(answers)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError) as error:
            raise self._death() from error
        if refusal:
            during = "" if request == "open" else f"{self._subject}: "
            raise YoloTrtError(f"{self.library}: {during}{refusal}")
        return result

    def _death(self) -> YoloTrtError:
        if not self._finalize.alive:
            return YoloTrtError(f"{self.library}: has been closed; open it again")
        _hang_up(self._process)
        status = self._process.wait()
        how = f"crashed ({signal.strsignal(-status)})" if status < 0 else "exited"
        lines = (self._folder / "log").read_text("utf-8", errors="replace").split("\n")
        said = [" ".join(line.split()) for line in lines if line.strip()]
        last_words = f", after printing {said[-1][-200:]!r}" if said else ""
        return YoloTrtError(
            f"{self.library}: Darknet {how} while {self._subject}{last_words};"
            " check that its own `darknet detector test` runs these files"
        )


def _hang_up(process: subprocess.Popen[bytes]) -> None:
    for pipe in filter(None, (process.stdin, process.stdout)):
        with suppress(OSError):  # a request may be left unsent
            pipe.close()


def _end(process: subprocess.Popen[bytes], folder: Path) -> None:
    process.kill()
    _hang_up(process)
    process.wait()
    shutil.rmtree(folder, ignore_errors=True)
