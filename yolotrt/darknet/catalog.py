"""The built-in models, and where their official weights are found."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from yolotrt.errors import YoloTrtError
from yolotrt.files import cache_dir, sha256

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel has configs/ inside the package, and a checkout has it and weights/ beside the package.
_CHECKOUT = None if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent
CONFIGS = (_CHECKOUT or _PACKAGE) / "configs"

_HANK = "https://github.com/hank-ai/darknet/releases/download/v2.0/"
_PJREDDIE = "https://data.pjreddie.com/files/"
_ALEXEYAB = "https://github.com/AlexeyAB/darknet/releases/download/"


@dataclass(frozen=True)
class BuiltIn:
    """A model whose cfg ships with the package, and the official file of its weights."""

    name: str
    size: int
    sha256: str
    mirrors: tuple[str, ...]
    """Addresses of the folders that hold the file, tried in order."""

    @property
    def cfg(self) -> Path:
        return CONFIGS / f"{self.name}.cfg"

    @property
    def names(self) -> Path:
        return CONFIGS / "coco.names"

    @property
    def filename(self) -> str:
        return f"{self.name}.weights"

    @property
    def urls(self) -> list[str]:
        return [mirror + self.filename for mirror in self.mirrors]

    def check(self, path: Path) -> None:
        """Raise unless `path` is the official file."""
        if sha256(path) != self.sha256:
            raise YoloTrtError(
                f"{path}: is not the official {self.filename}, as its SHA-256 differs;"
                " move it away and download again"
            )


BUILT_IN = {
    model.name: model
    for model in (
        BuiltIn(
            "yolov3",
            248_007_048,
            "523e4e69e1d015393a1b0a441cef1d9c7659e3eb2d7e15f793f060a21b32f297",
            (_HANK, _PJREDDIE),
        ),
        BuiltIn(
            "yolov3-tiny",
            35_434_956,
            "dccea06f59b781ec1234ddf8d1e94b9519a97f4245748a7d4db75d5b7080a42c",
            (_HANK, _PJREDDIE),
        ),
        BuiltIn(
            "yolov3-spp",
            252_209_544,
            "87a1e8c85c763316f34e428f2295e1db9ed4abcec59dd9544f8052f50de327b4",
            (_PJREDDIE,),
        ),
        BuiltIn(
            "yolov4",
            257_717_640,
            "e8a4f6c62188738d86dc6898d82724ec0964d0eb9d2ae0f0a9d53d65d108d562",
            (_HANK, _ALEXEYAB + "darknet_yolo_v3_optimal/"),
        ),
        BuiltIn(
            "yolov4-tiny",
            24_251_276,
            "cf9fbfd0f6d4869b35762f56100f50ed05268084078805f0e7989efe5bb8ca87",
            (_HANK, _ALEXEYAB + "darknet_yolo_v4_pre/"),
        ),
    )
}


def built_in(name: str) -> BuiltIn:
    if name not in BUILT_IN:
        raise YoloTrtError(f"{name!r} is no built-in model; choose from {', '.join(BUILT_IN)}")
    return BUILT_IN[name]


def weights_folders() -> list[Path]:
    """Where weights are looked up, in order: $YOLOTRT_WEIGHTS, the checkout and the cache."""
    folders = _chosen_folder()
    if _CHECKOUT:
        folders.append(_CHECKOUT / "weights")
    with suppress(YoloTrtError):  # the other folders serve without a cache
        folders.append(cache_dir() / "weights")
    return folders


def find_weights(name: str) -> Path | None:
    """The weights of a built-in model, if they are on disk."""
    filename = built_in(name).filename
    paths = (folder / filename for folder in weights_folders())
    return next((path for path in paths if os.path.isfile(path)), None)


def fetch_weights(name: str) -> Path:
    """The weights of a built-in model, downloaded unless they are on disk."""
    return find_weights(name) or download_weights(name)


def download_weights(name: str, folder: Path | None = None) -> Path:
    """Download a built-in model's weights to `folder`, else $YOLOTRT_WEIGHTS, else the cache."""
    from yolotrt.darknet.download import download

    model = built_in(name)
    target = (folder or _download_folder()) / model.filename
    if target.exists():
        model.check(target)
        return target
    try:
        download(model.urls, target, model.size, model.sha256)
    except YoloTrtError as error:
        on_disk = ", ".join(other for other in BUILT_IN if find_weights(other)) or "none"
        raise YoloTrtError(
            f"cannot download {model.filename}: {error}. Try again, or put that file"
            f" ({model.size:,} bytes) at {target}. Models on disk: {on_disk}"
        ) from error
    return target


def _chosen_folder() -> list[Path]:
    chosen = os.environ.get("YOLOTRT_WEIGHTS")
    if chosen and os.path.isfile(chosen):
        raise YoloTrtError(f"YOLOTRT_WEIGHTS={chosen} is a file; set it to the weights' folder")
    return [Path(os.path.expanduser(chosen))] if chosen else []


def _download_folder() -> Path:
    for folder in _chosen_folder():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return cache_dir() / "weights"
