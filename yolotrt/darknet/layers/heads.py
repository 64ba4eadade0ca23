"""The detection heads. In the network they pass their input on raw; `vision` decodes it."""

from __future__ import annotations

from abc import abstractmethod
from typing import ClassVar

from yolotrt.darknet.cfg import Section
from yolotrt.darknet.layers.base import Earlier, Layer, Shape
from yolotrt.darknet.spec import HeadKind, HeadSpec
from yolotrt.darknet.unsupported import refusal

MAX_CLASSES = 100_000
MAX_ANCHORS = 256


class Head(Layer):
    box_length: ClassVar[int] = 4

    scale_x_y = 1.0
    shift = 0.0
    nms_beta: float | None = None

    def read_grid(self, section: Section, unit: Shape, *, masked: bool) -> None:
        """Read the classes and the anchors, which are in cells of `unit`."""
        self.classes = section.integer("classes", 20, 1, MAX_CLASSES)
        total = section.integer("num", 1, 1, MAX_ANCHORS)
        listed = section.indexes("mask", "anchor", comment_counts=False) if masked else []
        mask = listed or range(total)
        filters = len(mask) * (self.box_length + 1 + self.classes)
        if filters != self.input.channels:
            given = "" if section.entry("classes") else " (the default, as the key is missing)"
            section.misfit(
                f"classes={self.classes}{given} with {len(mask)} anchors needs filters={filters}"
                f" in the layer before [{section.name}], which has {self.input.channels}; set both"
                " as in training",
                "classes",
            )
        sizes = section.numbers("anchors") or [0.5] * (2 * total)
        known = min(total, len(sizes) // 2)
        if not 0 <= min(mask) <= max(mask) < known:
            section.misfit(
                f"[{section.name}] uses anchors {min(mask)} to {max(mask)}, but num={total} and"
                f" the {len(sizes)} numbers in anchors give only {known}; correct mask, num or"
                " anchors",
                "mask" if listed else "anchors",
            )
            mask = []
        if min(sizes) < 0:
            section.fault("anchors cannot be negative; correct them", "anchors")
        self.anchors = tuple(
            (sizes[2 * i] / unit.width, sizes[2 * i + 1] / unit.height) for i in mask
        )

    @abstractmethod
    def decoding(self, fork: str) -> HeadKind: ...

    def spec(self) -> HeadSpec:
        _, height, width = self.shape
        return HeadSpec(self.index, width, height, self.anchors, self.scale_x_y, self.shift)


class _Anchored(Head):
    def read(self, section: Section, earlier: Earlier) -> None:
        self.read_grid(section, earlier.input, masked=True)
        self.scale_x_y = section.number("scale_x_y", 1.0)
        section.needs("alexeyab", "scale_x_y", when=self.scale_x_y != 1)
        beta = section.number("beta_nms", 0.6)
        if beta < 0:
            section.fault("beta_nms cannot be negative; the usual is 0.6", "beta_nms")
        betas = {"default": None, "greedynms": 0.6, "diounms": beta, "cornersnms": None}
        self.nms_beta = betas[section.choice("nms_kind", betas, "default", unknown="default")]


class Yolo(_Anchored, names=("yolo",)):
    def read(self, section: Section, earlier: Earlier) -> None:
        super().read(section, earlier)
        self.new_coords = section.flag("new_coords")
        section.needs("alexeyab", "new_coords", when=self.new_coords)

    def decoding(self, fork: str) -> HeadKind:
        return "new_coords" if self.new_coords else "yolo"


class GaussianYolo(_Anchored, names=("Gaussian_yolo",)):
    box_length = 8

    def read(self, section: Section, earlier: Earlier) -> None:
        super().read(section, earlier)
        section.needs("alexeyab")
        shifts = {"center": 0.0, "left_top": 0.5, "right_bottom": -0.5}
        self.shift = shifts[section.choice("yolo_point", shifts, "center", unknown="center")]

    def decoding(self, fork: str) -> HeadKind:
        return "gaussian"


class Region(Head, names=("region",)):
    def read(self, section: Section, earlier: Earlier) -> None:
        if section.entry("tree"):
            section.fault(refusal("tree, the class hierarchy of YOLO9000,"), "tree")
        section.refuse("background")
        section.integer("coords", 4, 4, 4)
        section.integer("classfix", 0)  # only -1 acts outside training
        self.softmax = section.flag("softmax")
        self.read_grid(section, self.input, masked=False)

    def decoding(self, fork: str) -> HeadKind:
        if self.softmax:
            return "softmax"
        return "yolo" if fork == "pjreddie" else "raw_classes"
