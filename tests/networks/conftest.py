import json
import shutil
from pathlib import Path

import pytest

from tests.networks.kinds import CASES, CONF, FOLDER, PICTURES
from tests.networks.parity import assert_same_detections
from yolotrt.cli.main import main
from yolotrt.regression.golden import detections_from, read_golden


class Files:
    """A copy of the `classic` model in the working folder, to be edited and given to `detect`."""

    def __init__(self, capsys):
        self.capsys = capsys
        self.cfg, self.weights, self.names = Path("m.cfg"), Path("m.weights"), Path("m.names")

    def edit(self, old, new, count=1):
        text = self.cfg.read_text("utf-8")
        assert old in text
        self.cfg.write_bytes(text.replace(old, new, count).encode())

    def line_of(self, text):
        return self.cfg.read_text("utf-8").partition(text)[0].count("\n") + 1

    def _run(self, options):
        fixed = f"--runtime cpu --format json --conf {CONF} --model {self.cfg}".split()
        return main(["detect", str(PICTURES[0]), *fixed, *options]), *self.capsys.readouterr()

    def assert_clean_result(self, *options, names=("0", "1")):
        status, output, messages = self._run(options)
        assert status == 0, messages
        rows = json.loads(output)["detections"]
        assert {row["class_id"]: row["class_name"] for row in rows} == dict(enumerate(names))
        expected = read_golden(FOLDER / "classic.json").pictures[0].detections
        rows = [(row["class_id"], row["confidence"], row["xyxy"]) for row in rows]
        found = detections_from(rows, expected.names, expected.width, expected.height)
        assert_same_detections(found, expected, CONF, 0.45)

    def refusal(self, *options):
        status, output, messages = self._run(options)
        assert (status, output) == (1, "")
        (line,) = messages.splitlines()
        assert line.isprintable() and len(line) < 500
        return line.removeprefix("yolotrt: ")


@pytest.fixture(scope="session")
def classic(tmp_path_factory):
    return CASES["classic"].load(tmp_path_factory.mktemp("classic"))


@pytest.fixture
def files(classic, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    copy = Files(capsys)
    shutil.copyfile(classic.cfg, copy.cfg)
    shutil.copyfile(classic.weights, copy.weights)
    return copy
