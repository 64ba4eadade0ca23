"""Runs the commands and programs of docs/guide.md, in a folder that is laid out as it says."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from PIL import Image

from tests.evaluation.darknet_map import write_model
from tests.support import DOG, ROOT, libdarknet
from yolotrt.cli.main import main
from yolotrt.darknet.catalog import BUILT_IN

BLOCKS = re.findall(
    r"^```(sh|python)\n(.*?)^```$", (ROOT / "docs" / "guide.md").read_text("utf-8"), re.M | re.S
)
DOG_LABELS = "16 0.32 0.62 0.3 0.58\n2 0.75 0.21 0.28 0.17\n"


def write_darknet_folder():
    for folder in ("cfg", "backup", "data/obj"):
        Path(folder).mkdir(parents=True)
    cfg, weights = write_model(Path("cfg"), "yolov3-tiny", "width=256\nheight=256\n")
    copies = {
        "cfg/my.cfg": cfg,
        "backup/my_best.weights": weights,
        "data/obj.names": BUILT_IN["yolov3"].names,
        "data/obj/1.jpg": DOG,
    }
    for name, original in copies.items():
        Path(name).write_bytes(original.read_bytes())
    Path("data/obj/1.txt").write_text(DOG_LABELS)
    Path("data/valid.txt").write_text("data/obj/1.jpg\n")
    Path("data/obj.data").write_text(
        "classes = 80\nvalid = data/valid.txt\nnames = data/obj.names\n"
    )
    # A strip of a 4K picture, to have few tiles. The dog lies on the seam at x = 640.
    strip = Image.new("RGB", (3840, 320), "grey")
    strip.paste(Image.open(DOG).resize((384, 288)), (520, 16))
    strip.save("4k.jpg", quality=95)


@contextmanager
def serving(arguments):
    command = [sys.executable, "-m", "yolotrt", *arguments, "--port=0"]
    options = {"env": {**os.environ, "PYTHONPATH": str(ROOT)}, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as server:
        try:
            urls = (re.search(r"http://[\d.:]+", line) for line in server.stdout)
            yield next(filter(None, urls))[0]
        finally:
            server.kill()


def test_the_guide_from_first_step_to_last(capfd):
    for extra in ("faster_coco_eval", "matplotlib", "uvicorn"):
        pytest.importorskip(extra)
    try:
        darknet = f"--library {libdarknet('pjreddie')}"
    except pytest.skip.Exception:
        darknet = "--snapshot"
    write_darknet_folder()
    here = {"--library ./libdarknet.so": darknet}

    with ExitStack() as servers:
        for language, text in BLOCKS:
            if language == "python":
                capfd.readouterr()
                exec(text, {})
                assert capfd.readouterr().out.count("dog") == 1, text
                continue
            for line in text.replace("\\\n", "").splitlines():
                for written, actual in here.items():
                    line = line.replace(written, actual)
                program, *arguments = shlex.split(line)
                assert program == "yolotrt"
                if arguments[0] == "serve":
                    here["http://127.0.0.1:8000"] = servers.enter_context(serving(arguments))
                else:
                    assert main(arguments) == 0, f"{line}\n{capfd.readouterr()}"

    for made in ("predictions.jpg", "curves.png", "results.jsonl", "drawn/1.jpg"):
        assert Path(made).stat().st_size
