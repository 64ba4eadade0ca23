"""The order in which the package's parts may import each other, and what importing it costs."""

import ast
import importlib.util
import os
import subprocess
import sys

import pytest

from tests.support import ROOT

ORDER = [
    {"errors", "text"},
    {"files", "checked_json", "detections"},
    {"overwrite"},
    {"darknet"},
    {"vision"},
    {"export"},
    {"runtimes"},
    {"media"},
    {"results", "tracking"},
    {"pipeline"},
    {"quantization"},
    {"loading"},
    {"detector"},
    {"distributed", "timing"},
    {"regression"},
    {"compat", "serving"},
    {"cli"},
    {"__init__", "__main__"},
]
RANK = {part: rank for rank, parts in enumerate(ORDER) for part in parts}
ALLOWED = {("detections", "vision")}
"""`Detections.draw` imports the drawing code when it is called."""
HEAVY = ("cv2", "tensorrt", "cuda", "pycuda", "onnx", "ray", "matplotlib", "requests", "tqdm")


def imported_parts(source, package):
    """The parts of yolotrt that source imports when it runs, at the top or inside functions."""
    pending = [ast.parse(source)]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            pending += node.orelse
        elif isinstance(node, ast.Import | ast.ImportFrom):
            base = ""
            if isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                top, part, *_ = f"{base}.{alias.name}.".lstrip(".").split(".")
                if top == "yolotrt" and part != "__version__":
                    yield part if part in RANK else "__init__"
        else:
            pending += ast.iter_child_nodes(node)


@pytest.mark.parametrize(
    ("source", "parts"),
    [
        ("import numpy, yolotrt.cli.main", {"cli"}),
        ("def f():\n    from yolotrt.export.graph import x", {"export"}),
        ("from yolotrt import files, Detector, __version__", {"files", "__init__"}),
        ("from ..runtimes import trace", {"runtimes"}),
        ("if TYPE_CHECKING:\n    from yolotrt.detector import Detector", set()),
    ],
)
def test_every_spelling_of_an_import_is_seen(source, parts):
    assert set(imported_parts(source, "yolotrt.vision")) == parts


def test_parts_import_only_from_earlier_ones():
    faults = []
    for path in sorted((ROOT / "yolotrt").rglob("*.py")):
        steps = path.relative_to(ROOT).with_suffix("").parts
        own = steps[1]
        assert own in RANK, f"give {own} a place in ORDER"
        for part in imported_parts(path.read_text("utf-8"), ".".join(steps[:-1])):
            if part != own and RANK[part] >= RANK[own] and (own, part) not in ALLOWED:
                faults.append(f"{path.relative_to(ROOT)} imports {part}")
    assert faults == []


def test_importing_the_package_loads_no_runtime():
    script = (
        "import sys; from yolotrt import Detector;"
        " print(*sys.modules); print(open('/proc/self/maps').read())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    modules, libraries = printed.split("\n", 1)
    assert "yolotrt.detector" in modules.split()
    assert "yolotrt.quantization" not in modules.split()
    assert [name for name in modules.split() if name.startswith(HEAVY)] == []
    assert [name for name in ("libcuda", "libnvinfer", "libnvrtc") if name in libraries] == []


def test_a_picture_is_detected_without_loading_pyav(tiny_weights):
    script = "import sys, yolotrt.cli.main as m; print(m.main(sys.argv[1:]), 'av' in sys.modules)"
    model = ["--model", "yolov3-tiny", "--runtime", "cpu"]
    command = [sys.executable, "-c", script, "detect", "samples/dog.jpg", *model]
    assert subprocess.check_output(command, cwd=ROOT, text=True).endswith("0 False\n")


def test_onnx_runtimes_telemetry_is_off_before_it_loads():
    script = "import os, yolotrt; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    clean = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=clean, text=True)
    assert output == "1\n"
