import pytest

from tests.apps.media import python, scene, video
from tests.support import ROOT

SAMPLES = ROOT / "samples"


def output(*command):
    with python(*command) as process:
        out, err = process.communicate()
    assert process.returncode == 0, err.decode()
    return out.decode(), err.decode()


def test_the_library_example(tiny_weights):
    lines = output(SAMPLES / "detect_dog.py")[0].splitlines()
    assert {"dog", "car"} <= {line.split(":")[0] for line in lines}


def test_the_video_counter(toy):
    twice = scene() | scene()[:, ::-1]
    video("v.mkv", codec="FFV1", frames=[scene(), scene() * 0, twice])
    out, err = output(SAMPLES / "count_video.py", "v.mkv", "--model", toy, "--classes", "red")
    assert out == "frame,seconds,class,count\n0,0.000,red,1\n2,0.200,red,2\n"
    assert err.endswith("red: at most 2 at once\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "line"),
    [
        ("video", "--files 2 --frames 60 --sizes 320x240", "frames"),
        ("folder", "--count 300", "resident"),
        ("serve", "--seconds 2", "times as many"),
    ],
)
def test_the_benchmarks_run(toy, name, options, line):
    script = ROOT / "benchmarks" / f"{name}.py"
    assert line in output(script, "--model", toy, "--runtime", "cpu", *options.split())[0]
