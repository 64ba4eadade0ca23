"""Records the golden files again: python -m tests.goldens PJREDDIE_LIBRARY ALEXEYAB_LIBRARY"""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.goldens import FOLDER
from tests.regression.small import NAMES, SEEDS, TALL, WIDE, cfg, golden
from tests.support import DOG
from tests.weights import ensure
from yolotrt.cli.main import main
from yolotrt.darknet.network import read_cfg
from yolotrt.regression.seeded import write_weights

EVERY = [DOG, FOLDER / "pictures"]
TWO = [DOG, FOLDER / "pictures" / "odd-padding.jpg"]
GOLDENS = {
    "yolov3-tiny": ("pjreddie", EVERY, "--model yolov3-tiny --conf 0.02"),
    "yolov3-tiny-alexeyab": ("alexeyab", EVERY, "--model yolov3-tiny --size 544x288 --conf 0.02"),
    "yolov4-tiny": ("alexeyab", EVERY, "--model yolov4-tiny --conf 0.02"),
    "seeded-yolov3": ("pjreddie", TWO, "--model yolov3 --seed 0 --conf 0.2"),
    "seeded-yolov3-spp": (
        "pjreddie",
        EVERY,
        "--model yolov3-spp --seed 0 --size 288x192 --conf 0.2",
    ),
    "seeded-yolov4": ("alexeyab", EVERY, "--model yolov4 --seed 0 --size 192x256 --conf 0.2"),
    "seeded-front": ("pjreddie", EVERY, "--model tests/goldens/front.cfg --seed 0 --conf 0.1"),
}


def record(library, pictures, output, options):
    arguments = ["record", *pictures, "--library", library, "-o", output, *options]
    if main([str(argument) for argument in arguments]):
        raise SystemExit(1)


def capture(program):
    """Keep what AlexeyAB's program itself writes and prints, for the tests of `record --import`."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for source in (cfg("alexeyab"), WIDE, TALL):
            shutil.copy(source, folder)
        write_weights(read_cfg(cfg("alexeyab")), folder / "w", SEEDS["alexeyab"], "alexeyab")
        (folder / "names").write_text("\n".join(NAMES) + "\n", "utf-8")
        (folder / "n.data").write_text("classes=3\nnames=names\n")
        (folder / "data").symlink_to(Path(program).with_name("data"))  # its font
        command = "detector test n.data split.cfg w -dont_show -ext_output -out out.json"
        printed = subprocess.run(
            [program, *command.split()],
            cwd=folder,
            input=b"wide.png\ntall.png\n",
            capture_output=True,
            check=True,
        )
        (FOLDER / "alexeyab" / "ext_output.txt").write_bytes(printed.stdout)
        shutil.copy(folder / "out.json", FOLDER / "alexeyab")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for fork in SEEDS:
        parser.add_argument(fork, help=f"the libdarknet.so of {fork}'s Darknet, built for the CPU")
    libraries = vars(parser.parse_args())
    ensure()
    capture(Path(libraries["alexeyab"]).resolve().with_name("darknet"))
    for fork, seed in SEEDS.items():
        options = ["--model", cfg(fork), "--seed", seed, "--conf", 0.1]
        record(libraries[fork], [WIDE, TALL], golden(fork), options)
    for name, (fork, pictures, options) in GOLDENS.items():
        record(libraries[fork], pictures, FOLDER / f"{name}.json", options.split())
    record(libraries["pjreddie"], [DOG], DOG.with_suffix(".golden.json"), ["--model=yolov3-tiny"])
