"""`detector valid`: result files for COCO's or Pascal VOC's own scoring."""

from __future__ import annotations

import logging
import os
import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from yolotrt.cli.detector.common import FIXED_NAME, Project
from yolotrt.cli.outputs.base import Write
from yolotrt.cli.outputs.darknet import Coco
from yolotrt.cli.outputs.printing import printing
from yolotrt.darknet.formats.results import voc_line
from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.files import writing
from yolotrt.media import Frame, list_pictures
from yolotrt.overwrite import Kind
from yolotrt.text import counted
from yolotrt.vision.darknet_order import DarknetNms

log = logging.getLogger("yolotrt")

_THRESHOLDS = {"alexeyab": (0.001, 0.6), "pjreddie": (0.005, 0.45)}
_VOC = Kind.of_lines("a class's results for Pascal VOC", rb".*( -?\d+\.\d{6}){5}")


def run(args: Namespace) -> int:
    project = Project(args)
    form, folder = project.data.values.get("eval"), project.data.values.get("results", "results")
    if form in ("bdd", "kitti", "imagenet"):
        raise YoloTrtError(f"{args.data}: eval={form} is not supported; set it to coco or voc")
    pictures = list_pictures(project.data.file("valid"))

    if form == "coco":
        paths, kind = [os.path.join(folder, f"{args.out or 'coco_results'}.json")], Coco.kind
        output = printing(Coco(), paths[0])
    else:
        # A class's name must not lead out of the folder.
        names = (re.sub(r'[\0-\x1f/\\:*?"<>|]', "_", name) for name in project.model.spec.names)
        paths = [os.path.join(folder, f"{args.out or 'comp4_det_test_'}{one}.txt") for one in names]
        kind, output = _VOC, _voc_files(paths)
    claims = project.claims(pictures)
    for path in paths:
        claims.claim(path, kind if args.out else FIXED_NAME)

    conf, iou = _THRESHOLDS[project.model.variant.fork]
    with project.detector() as detector, output as write:
        print(end=project.head_lines(), flush=True)
        nms = DarknetNms(detector.spec, iou, in_pixels=True)
        results = detector.scan(pictures, conf=conf, iou=nms.detector_iou, progress=True)
        with closing(results):
            for frame, found in results:
                write(frame, nms(found))
    log.info("saved %s in %s", counted(len(paths), "file"), folder)
    return 0


@contextmanager
def _voc_files(paths: Sequence[str]) -> Iterator[Write]:
    """One file a class. They are written at the end, as there may be too many to keep open."""
    contents = [bytearray() for _ in paths]

    def write(frame: Frame, found: Detections) -> None:
        image_id = os.path.basename(frame.source).partition(".")[0]
        for row in found.to_dicts():
            contents[row["class_id"]] += os.fsencode(voc_line(row, found, image_id))

    yield write
    for path, content in zip(paths, contents, strict=True):
        with writing(path) as file:
            file.write(content)
