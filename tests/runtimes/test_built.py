import shutil
from dataclasses import replace

import pytest

from tests.support import assert_same, golden_cases, yolotrt
from yolotrt import Detector, YoloTrtError
from yolotrt.cli.main import main
from yolotrt.runtimes.built import Built


def build(residual, folder, *options):
    """A built file whose cfg and weights are gone."""
    copy = shutil.copytree(residual.parent, folder / "copy") / residual.name
    copy.with_suffix(".names").write_text("a\nb c\nд\n", "utf-8")
    assert main(["build", "--model", str(copy), "-o", str(folder / "built"), *options]) == 0
    shutil.rmtree(copy.parent)
    return folder / "built"


@pytest.fixture
def built(residual, tmp_path):
    return build(residual, tmp_path, "--runtime=cpu")


def test_a_built_file_detects_by_itself(residual, runtime, tmp_path):
    path = build(residual, tmp_path, "--runtime", runtime, "--batch=32")
    picture, expected = golden_cases()[0]
    with Detector(path, conf=0.1) as detect:
        assert (detect.runtime, detect.names) == (runtime, ("a", "b c", "д"))
        assert_same(expected, detect(picture))
        assert_same(expected, detect.batch([picture] * 300)[-1])


@pytest.mark.parametrize(
    "option",
    [{"size": 64}, {"precision": "fp16"}, {"darknet": "alexeyab"}, {"runtime": "tensorrt"}],
)
def test_options_that_it_was_not_built_with_are_refused(option, built):
    with pytest.raises(YoloTrtError, match=f"was built with .* leave --{next(iter(option))} out"):
        Detector(built, **option)


def test_a_cut_file_is_refused(built):
    built.write_bytes(built.read_bytes()[:-100])
    with pytest.raises(YoloTrtError, match="is damaged"):
        Detector(built)


def test_a_file_for_another_machine_is_refused_with_the_reason(built):
    replace(Built.read(built), target={"GPU": "Another"}).write(built)
    with pytest.raises(YoloTrtError, match="was built for GPU Another"):
        Detector(built)


def test_the_output_never_replaces_the_weights(residual):
    weights = residual.with_suffix(".weights")
    before = weights.read_bytes()
    result = yolotrt("build", "--model", residual, "--runtime=cpu", "-o", weights)
    assert (result.returncode, weights.read_bytes()) == (1, before)
    assert "is an input" in result.stderr
