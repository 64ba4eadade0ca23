"""A comparison as one self-contained HTML page, and a network input as files."""

from __future__ import annotations

import base64
import html
import io
import math
from collections.abc import Iterator
from pathlib import Path
from string import Template

import numpy as np
from PIL import Image, ImageOps

from yolotrt import files
from yolotrt.detections import Detections
from yolotrt.media.picture_writer import picture_kind, save_picture
from yolotrt.overwrite import Kind
from yolotrt.regression.comparison.sides import Tensor
from yolotrt.regression.comparison.stages import Comparison, LayerError
from yolotrt.regression.matching import class_label
from yolotrt.text import counted, printable
from yolotrt.vision.drawing import colour
from yolotrt.vision.pictures import Pixels

_LONGEST_SIDE = 1200
_MOST_BOXES = 100
_WIDTH, _HEIGHT, _MARGIN = 1000, 300, 48
_LOWEST_POWER = -8
_DUMP_SUBJECT = "a network input"
# A .npy file has no metadata, so ours is marked by spaces in its header, which readers pass over.
_NUMPYS_HEADER_END, _OUR_HEADER_END = b", }       ", b",        }"

REPORT = Kind.starting_with("a report of `compare`", rb"<!doctype html>.*?<title>yolotrt compare: ")
DUMP_ARRAY = Kind.starting_with(
    "a network input saved by yolotrt", rb"\x93NUMPY.{4}[^\n]*" + _OUR_HEADER_END
)
DUMP_PICTURE = picture_kind(_DUMP_SUBJECT)


def write_dump(tensor: Tensor, array: Path, picture: Path) -> None:
    """Save a network input exactly, as a batch of one, and as a PNG in its true colours."""
    saved = io.BytesIO()
    np.save(saved, tensor[None])
    with files.writing(array) as file:
        file.write(saved.getvalue().replace(_NUMPYS_HEADER_END, _OUR_HEADER_END, 1))
    save_picture(picture, _viewable(tensor), _DUMP_SUBJECT)


def write_report(comparison: Comparison, path: files.PathLike) -> None:
    spec = comparison.spec
    rows = (
        f'<tr class="{stage.verdict}"><td>{_text(stage.name)}</td><td>{stage.verdict}</td>'
        f"<td>{_text(stage.measure)}</td></tr>"
        for stage in comparison.stages
    )
    page = Template(Path(__file__).with_suffix(".html").read_text("utf-8")).substitute(
        picture=_text(comparison.path.name),
        model=_text(f"{spec.name} at {spec.width}x{spec.height}"),
        reference=_text(comparison.labels[0]),
        other=_text(comparison.labels[1]),
        state="departs" if comparison.departure else "agrees",
        conclusion="\n".join(map(_text, comparison.conclusion())),
        stages="\n".join(rows),
        boxes="\n".join(_detections(comparison)),
        inputs="\n".join(_inputs(comparison)),
        plot=_plot(comparison.layers),
    )
    with files.writing(path) as file:
        file.write(page.encode())


def _text(text: str) -> str:
    return html.escape(printable(text))


def _viewable(tensor: Tensor) -> Pixels:
    """RGB planes, or a grey one, from 0 to 1 as BGR bytes."""
    pixels: Pixels = np.rint(np.nan_to_num(tensor).clip(0, 1) * 255).astype(np.uint8)
    return np.dstack(list(pixels[::-1]) * (3 // len(pixels)))


def _as_image(pixels: Pixels) -> Image.Image:
    return Image.fromarray(pixels if pixels.ndim == 2 else pixels[:, :, ::-1])


def _address(image: Image.Image, kind: str) -> str:
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    image.save(file := io.BytesIO(), kind, quality=90)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def _figure(content: str, caption: str) -> str:
    return f"<figure>{content}<figcaption>{_text(caption)}</figcaption></figure>"


def _image(image: Image.Image, caption: str) -> str:
    return _figure(f'<img src="{_address(image, "png")}" alt="{_text(caption)}">', caption)


def _detections(comparison: Comparison) -> Iterator[str]:
    height, width = comparison.pixels.shape[:2]
    address = _address(_as_image(comparison.pixels), "jpeg")
    for side, outcome in zip(comparison.sides, comparison.outcomes, strict=True):
        found = side.saved.found if side.saved else outcome.detections
        caption = "no heads to decode" if found is None else counted(len(found), "detection")
        if found is not None and "NMS" not in side.gives:
            caption += " with yolotrt computing the rest"
        if found and len(found) > _MOST_BOXES:
            caption += f", the best {_MOST_BOXES} drawn"
        yield _figure(
            f'<svg class="boxes" viewBox="0 0 {width} {height}" role="img">'
            f'<image href="{address}" width="100%" height="100%" preserveAspectRatio="none"/>'
            f"{''.join(_boxes(found[:_MOST_BOXES])) if found else ''}</svg>",
            f"{side.label}: {caption}",
        )


def _boxes(found: Detections) -> Iterator[str]:
    size = max(found.width, found.height) / 34
    labels: list[tuple[float, float, float]] = []
    texts = []
    columns = found.class_id.tolist(), found.confidence.tolist(), found.clip().xyxy.tolist()
    for number, score, (left, top, right, bottom) in zip(*columns, strict=True):
        paint = "#{:02x}{:02x}{:02x}".format(*colour(abs(number))[::-1])
        label = class_label(found.names, number) + ("" if math.isnan(score) else f" {score:.1%}")
        length = len(label) * size * 0.6
        x, y = max(min(left + size / 5, found.width - length), 0), top + size
        for _ in range(4):  # a box that passes for two classes has two labels in one place
            if any(
                abs(y - at) < size and x < end and start < x + length for start, end, at in labels
            ):
                y += size * 1.1
        labels.append((x, x + length, y))
        yield (
            f'<rect x="{left:.1f}" y="{top:.1f}" width="{right - left:.1f}"'
            f' height="{bottom - top:.1f}" stroke="{paint}"/>'
        )
        texts.append(f'<text x="{x:.1f}" y="{y:.1f}" font-size="{size:.1f}">{_text(label)}</text>')
    yield from texts  # last, so that no box crosses a label


def _inputs(comparison: Comparison) -> Iterator[str]:
    ours, theirs = (outcome.input for outcome in comparison.outcomes)
    for label, tensor in zip(comparison.labels, (ours, theirs), strict=True):
        if tensor is not None:
            yield _image(_as_image(_viewable(tensor)), label)
    if ours is None or theirs is None:
        yield '<p class="quiet">A side gave no input, so there is no difference to show.</p>'
        return
    gaps = np.nan_to_num(np.abs(ours - theirs)).max(axis=0)
    largest = float(gaps.max())
    heat = np.rint(np.sqrt(gaps / (largest or 1)) * 255).astype(np.uint8)
    caption = f"Difference, from black at 0 to yellow at {largest:.2g}"
    coloured = ImageOps.colorize(Image.fromarray(heat), "black", "yellow", "crimson")
    yield _image(coloured, caption if largest else "No difference")


def _plot(errors: list[LayerError]) -> str:
    if not errors:
        return '<p class="quiet">No layer was given by both sides.</p>'
    last = max(errors[-1].index, 1)
    highest = max((entry.error for entry in errors if entry.error < math.inf), default=1)
    top = min(math.ceil(math.log10(max(highest, 1))), 8)

    def x(index: int) -> float:
        return round(_MARGIN + 10 + index / last * (_WIDTH - _MARGIN - 30), 1)

    def y(error: float) -> float:
        power = min(math.log10(max(error, 10.0**_LOWEST_POWER)), top)
        return round(10 + (top - power) / (top - _LOWEST_POWER) * (_HEIGHT - _MARGIN), 1)

    parts = [
        f'<line x1="{_MARGIN}" x2="{_WIDTH}" y1="{y(10.0**power)}" y2="{y(10.0**power)}"/>'
        f'<text x="0" y="{y(10.0**power) + 4}">1e{power}</text>'
        for power in range(_LOWEST_POWER, top + 1)
    ]
    parts += [
        f'<text x="{x(index)}" y="{_HEIGHT - 14}" text-anchor="middle">{index}</text>'
        for index in range(0, last + 1, 1 if last < 30 else 10 * (1 + last // 300))
    ]
    limits = " ".join(f"{x(entry.index)},{y(entry.rounding)}" for entry in errors)
    parts.append(f'<polyline points="{limits}"/>')
    parts += [
        f'<circle cx="{x(entry.index)}" cy="{y(entry.error)}" r="4"'
        f' class="{"over" if entry.error > entry.rounding else "under"}">'
        f"<title>layer {entry.index} [{entry.kind}]: {entry.error:.1e}</title></circle>"
        for entry in errors
    ]
    return (
        f'<svg class="plot" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img">{"".join(parts)}</svg>'
        '<p class="quiet">Each layer\'s largest difference, as a fraction of its largest value.'
        " The dashed line is what FP32 rounding explains. Equal layers lie on the lowest line.</p>"
    )
