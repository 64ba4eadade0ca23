"""A local Ray cluster, on loopback, gives what one process gives."""

import importlib.util
import os
import signal
import sys
from pathlib import Path

import pytest

from tests.apps.media import detecting, picture, put, scene, video
from tests.support import ROOT
from yolotrt import YoloTrtError, distributed
from yolotrt.distributed.cluster import portable

needs_ray = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs the ray extra")


@pytest.fixture(scope="class")
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT))
        ray = importlib.import_module("ray")  # first, as in a user's program
        with distributed.connected("local"):
            yield ray


def table(results):
    return [(frame.source, frame.index, found.to_dicts()) for frame, found in results]


def scanning_actors():
    """The processes that this test's own cluster started for the actors, by Ray's account."""
    actors = sys.modules["ray"]._private.state.actors().values()
    return [a["Pid"] for a in actors if a["State"] == "ALIVE" and "Scanner" in a["ActorClassName"]]


@needs_ray
@pytest.mark.slow
class TestCluster:
    def test_it_listens_on_loopback_with_statistics_off(self, cluster):
        assert [node["NodeManagerAddress"] for node in cluster.nodes()] == ["127.0.0.1"]
        assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"

    def test_results_survive_a_killed_actor(self, cluster, toy, detector, caplog):
        for number in range(40):
            picture(f"in/{number:02}.png", number)
        data = video("v.mp4", 500).read_bytes()
        for number in range(0, 40, 4):
            put(f"in/{number:02}.mp4", data)
        results = distributed.scan("in", model=os.path.relpath(toy), runtime="cpu")
        first = next(results)
        victims = scanning_actors()
        os.kill(victims[0], signal.SIGKILL)
        assert table([first, *results]) == table(detector.scan("in"))
        assert "A Ray worker was lost" in caplog.text

    @pytest.mark.parametrize("reader", ["paths", "read_binary_files", "read_images"])
    def test_the_batch_detector_takes_paths_bytes_and_images(self, cluster, toy, detector, reader):
        paths = [str(picture(f"{number}.png", number).resolve()) for number in range(5)]
        if reader == "paths":
            dataset = cluster.data.from_items([{"path": path} for path in [*paths, "/gone.png"]])
        else:
            dataset = getattr(cluster.data, reader)(paths, include_paths=True)
        rows = distributed.detect_dataset(dataset, toy, runtime="cpu").take_all()
        by_name = {Path(row["path"]).name: row for row in rows}
        assert len(rows) == 5 + (reader == "paths")
        for number in range(5):
            row = by_name[f"{number}.png"]
            assert set(row) == {"path", "width", "height", "detections", "error"}
            assert (row["width"], row["height"], row["error"]) == (128, 96, None)
            assert row["detections"] == detector(scene(number)).to_dicts()
        if reader == "paths":
            assert "cannot be read" in by_name["gone.png"]["error"]

    def test_a_model_that_does_not_load_is_one_error(self, cluster):
        with pytest.raises(YoloTrtError, match=r"missing\.cfg"):
            next(distributed.scan(picture("a.png"), model="missing.cfg"))


@needs_ray
@pytest.mark.slow
def test_the_command_prints_and_saves_what_one_process_does(toy, detect, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    for number in range(20):
        picture(f"in/{number}.png", number)
    put("in/bad.jpg", b"junk")
    options = ("in", "--format", "json", "--classes", "blue", "--save")
    with detecting(toy, *options, "many", "--ray") as process:
        out, err = (text.decode() for text in process.communicate())
    alone = detect(*options, "one")
    assert (process.returncode, out) == (1, alone.out)
    assert [line for line in err.splitlines() if line.startswith("yolotrt: ")] == alone.errors != []
    assert "Traceback" not in err
    assert Path("many/7.png").read_bytes() == Path("one/7.png").read_bytes()


@pytest.mark.parametrize(
    ("source", "cause"), [("-", "-: is not a file"), ("a.png", "pip install 'ray[data]'")]
)
def test_what_cannot_run_on_ray_is_told_before_it_starts(detect, monkeypatch, source, cause):
    monkeypatch.setitem(sys.modules, "ray", None)
    picture("a.png")
    run = detect(source, "--ray")
    assert (run.status, len(run.errors)) == (1, 1)
    assert cause in run.errors[0]


def test_a_folder_named_like_a_built_in_model_is_not_sent_in_its_place():
    names = put("yolov4/my.names", b"cat")
    options = portable({"model": "yolov4", "names": str(names)})
    assert options == {"model": "yolov4", "names": os.path.abspath(names)}
