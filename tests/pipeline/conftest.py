"""A runtime and sources that pass numbers through, to show what the pipeline does with frames."""

import threading
import time
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pytest

from yolotrt import Detections
from yolotrt.media import Frame
from yolotrt.pipeline import Pipeline, Thresholds

THRESHOLDS = Thresholds(0.5, 0.45)


class Echo:
    """Gives each picture, which is a number, back as the width of empty detections."""

    gpu, gpu_memory, spec = 0, 0, SimpleNamespace(channels=3)

    def __init__(self):
        self.runs, self.prepared = [], []
        self.open = threading.Event()
        self.open.set()

    def widest_batch(self, most):
        return 32

    def prepare(self, batch):
        self.prepared.append(batch)
        return batch

    def prepare_for_video(self, batch):
        pass

    def depth(self, batch):
        return 4 if batch == 1 else 2

    def adopt_thread(self):
        pass

    def stage(self, picture):
        return SimpleNamespace(number=int(picture), nbytes=1)

    def run(self, staged, logit_threshold, batch):
        self.runs.append((batch, len(staged)))
        assert self.open.wait(60)
        return [one.number for one in staged]

    def logit_threshold(self, conf):
        return conf

    def __call__(self, numbers, conf, iou):
        none = np.zeros(0, np.float32)
        return [Detections(none.reshape(0, 4), none, none.astype(int), (), n, 1) for n in numbers]


@dataclass
class Counting:
    """A video or camera whose frames are numbered by `numbers`, which may be a generator."""

    name: str
    numbers: object
    live: bool = False
    length: int | None = None
    kind: str = "video"
    is_file: bool = True
    given: list = field(default_factory=list)

    def is_live(self):
        return self.live

    def expected_frames(self):
        return self.length

    def frames(self, reading):
        self.stop = reading.stop
        for number in self.numbers:
            self.given.append(number)
            yield Frame(self.name, number, np.int64(number), 30.0, live=self.live)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.fixture
def echo():
    return Echo()


@pytest.fixture
def pipeline(echo):
    return Pipeline(echo, echo)
