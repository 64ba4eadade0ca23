"""What AlexeyAB's `darknet detector` prints and writes for a small project.

To record it again: python -m tests.apps.darknet_cli PATH/TO/darknet
The build needs OpenCV, for `demo`. The labels are the model-labelled ones of `eval`'s tests.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import cv2

from tests.evaluation.darknet_map import RECORDED as LABELS
from tests.evaluation.darknet_map import SETS, write_model, write_set

RECORDED = Path(__file__).with_name("darknet") / "detector.json"
CASES = {
    "one picture": "test obj.data MODEL -thresh 0.1 obj/1.bmp -dont_show",
    "a list": "test obj.data MODEL -dont_show -ext_output -out out.json -thresh 0.1 < valid.txt",
    "labels": "test -letter_box obj.data MODEL -dont_show -save_labels -thresh .05 unlabelled.bmp",
    "map": "map obj.data MODEL",
    "map's flags": "map hard.data MODEL -thresh 0.1 -iou_thresh 0.3 -points 11",
    "coco": "valid coco.data MODEL",
    "voc": "valid voc.data MODEL -out v_",
    "demo": "demo obj.data MODEL still.avi -dont_show -ext_output -json_file_output out.json"
    " -thresh 0.05",
}


def write_project(folder):
    """Lay out the project, and give the cfg and weights."""
    labels = json.loads(LABELS.read_text())["dog"]["labels"]
    data = write_set(folder, "dog", labels).read_text()
    for number, name in enumerate(SETS["dog"], 1):
        for suffix in ("bmp", "txt"):
            (folder / f"obj/{name}.{suffix}").rename(folder / f"obj/{number}.{suffix}")
        # A label that is listed as difficult too stays an ordinary one, so these are other boxes.
        (folder / f"obj/difficult_{number}.txt").write_text(
            "2 0.5 0.2 0.2 0.2\n1 0.5 0.5 0.3 0.3\n"
        )
    texts = {
        "valid.txt": "".join(f"obj/{number}.bmp\n" for number in (1, 2, 3, 4)),
        "hard.txt": "".join(f"obj/difficult_{number}.bmp\n" for number in (1, 2, 3, 4)),
        "one.txt": "obj/4.bmp\n",
        "hard.data": f"{data}difficult = hard.txt\n",
        "coco.data": f"valid = one.txt\n{data}eval = coco\n",
        "voc.data": f"valid = one.txt\n{data}results = .\n",
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    (folder / "results").mkdir()
    shutil.copy(folder / "obj/3.bmp", folder / "unlabelled.bmp")
    _write_still_video(folder / "still.avi", cv2.imread(str(folder / "obj/1.bmp")))
    return [str(path) for path in write_model(folder, "yolov4-tiny", "width=224\nheight=160\n")]


def _write_still_video(path, pixels):
    """Raw and unchanging, since decoders differ and Darknet drops the first frames."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("rawvideo", 25, width=768, height=576, pix_fmt="bgr24")
        for _ in range(5):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "bgr24")))
        container.mux(stream.encode())


def arguments(case, model):
    """The arguments after `detector`, and the file for standard input."""
    line, _, stdin = CASES[case].partition(" < ")
    return [one for word in line.split() for one in (model if word == "MODEL" else [word])], stdin


def outcome(printed, folder, before):
    """The printed text from the first line that is a result, and each new file of text."""
    start = re.search(r"Enter Image| Detection layer|\n calculation|video file:", printed).start()
    printed = re.sub(r" rank = .*?\r|\x1b\[[HJ]|Stream closed.\n", "", printed[start:])
    printed = re.sub(r"(Predicted in |FPS:)[\d.]+", r"\1", printed)
    new = sorted(set(folder.rglob("*.*")) - before)
    files = {
        path.relative_to(folder).as_posix(): "" if path.suffix == ".jpg" else path.read_text()
        for path in new
    }
    return {"printed": printed, "files": files}


def record(darknet, case):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        words, stdin = arguments(case, write_project(folder))
        (folder / "data").symlink_to(darknet.parent / "data")  # it draws with data/labels/
        before = set(folder.rglob("*.*"))
        given = (folder / stdin).read_bytes() if stdin else b""
        done = subprocess.run(
            [darknet, "detector", *words], cwd=folder, input=given, capture_output=True
        )
        return outcome(done.stdout.decode(), folder, before)


if __name__ == "__main__":
    cases = {case: record(Path(sys.argv[1]).resolve(), case) for case in CASES}
    RECORDED.write_text(json.dumps(cases, indent=1) + "\n")
