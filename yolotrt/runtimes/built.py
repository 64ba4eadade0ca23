"""The file that `build` writes: enough to detect with, without cfg or weights."""

from __future__ import annotations

from dataclasses import asdict, dataclass

from yolotrt.darknet.spec import Spec
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike
from yolotrt.runtimes.archive import read_archive, write_archive
from yolotrt.runtimes.base import Parts

FORMAT = 4
"""Raise it when the manifest, or the way a runtime reads its parts, changes."""


@dataclass(frozen=True)
class Built:
    spec: Spec
    runtime: str
    precision: str
    target: dict[str, str]
    parts: Parts

    def write(self, path: PathLike) -> None:
        manifest = {
            "format": FORMAT,
            "runtime": self.runtime,
            "precision": self.precision,
            "target": self.target,
            "spec": asdict(self.spec),
        }
        write_archive(path, manifest, self.parts)

    @classmethod
    def read(cls, path: PathLike) -> Built:
        manifest, parts = read_archive(path)
        if manifest.get("format") != FORMAT:
            raise YoloTrtError(
                f"{path}: has format {manifest.get('format')}, and this yolotrt reads {FORMAT};"
                " build it again with `build -o`"
            )
        spec = Spec.from_dict(manifest["spec"])
        return cls(spec, manifest["runtime"], manifest["precision"], manifest["target"], parts)

    def check_fits(self, path: PathLike, target: dict[str, str]) -> None:
        for what, value in self.target.items():
            if target.get(what) != value:
                raise YoloTrtError(
                    f"{path}: was built for {what} {value}, and this machine has"
                    f" {target.get(what)}; build it again here from the cfg and weights"
                )
