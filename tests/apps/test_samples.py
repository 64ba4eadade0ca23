import json
import signal
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from tests.apps.media import encoded, picture, python, scene, video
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


def test_the_http_service(toy, detector):
    with python(SAMPLES / "http_service.py", "--model", toy, "--port", 0) as process:
        address = urlsplit(process.stdout.readline().decode().strip())
        assert address.hostname == "127.0.0.1"

        def post(body, path="/detect", headers=()):
            connection = HTTPConnection(address.netloc, timeout=60)
            connection.request("POST", path, body, dict(headers))
            with connection.getresponse() as response:
                answer = response.status, json.load(response)
            connection.close()
            return answer

        scenes = [scene(number, width=64 + number) for number in range(32)]
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(post, map(encoded, scenes)))
        for (status, answer), pixels in zip(answers, scenes, strict=True):
            assert (status, answer["width"]) == (200, pixels.shape[1])
            wanted = detector(pixels).confidence
            scores = [row["confidence"] for row in answer["detections"]]
            assert scores == pytest.approx(wanted, abs=1e-4)

        good = encoded(scene())
        assert len(post(good, "/detect?conf=0.95")[1]["detections"]) == 1
        refusals = [
            post(good[:-30]),
            post(str(picture("a.png")).encode()),
            post(good, "/detect?conf=50"),
            post(good, "/detect?conf=high"),
            post(good, "/other"),
            post(b"", headers={"Content-Length": "9999999999"}),
        ]
        assert [status for status, _ in refusals] == [400, 400, 400, 400, 404, 413]
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate()[1]
        assert process.returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize(("name", "line"), [("video", "command line"), ("folder", "resident")])
def test_the_benchmarks_run(toy, name, line):
    script = ROOT / "benchmarks" / f"{name}.py"
    assert line in output(script, "--model", toy, "--runtime", "cpu", "--count", 300)[0]
