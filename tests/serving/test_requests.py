"""What the server answers, to good requests and to bad ones."""

import json
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests

from tests.apps.media import encoded, picture, scene
from tests.serving.conftest import answer_on, serving
from tests.support import DOG, RESIDUAL, assert_same
from yolotrt import Detections
from yolotrt.cli.main import main
from yolotrt.regression.golden import read_golden

GOOD = encoded(scene())
FORM = {"Content-Type": "multipart/form-data; boundary=edge"}


def form(*parts, end=b"--edge--\r\n"):
    lines = b"--edge\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n"
    return b"".join(lines % part for part in parts) + end


def png_header(width, height):
    chunk = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return GOOD[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + GOOD[33:]


@pytest.mark.parametrize(
    ("query", "options"),
    [
        ("", ""),
        ("conf=0.95", "--conf 0.95"),
        ("conf=0&iou=0.1", "--conf 0 --iou 0.1"),
        ("classes=blue", "--classes blue"),
        ("classes=1,red&classes=0", "--classes 0,1"),
    ],
)
def test_the_answer_is_detects_json(server, detect, query, options):
    wanted = json.loads(detect(picture("a.png"), "--format", "json", *options.split()).out)
    answer = server.post(GOOD, query)
    assert (answer.status, answer.headers["Content-Type"]) == (200, "application/json")
    assert wanted["detections"]
    assert answer.json == {**wanted, "source": "request", "time": None, "received": None}


def test_a_picture_may_come_in_a_form_or_in_chunks(server):
    wanted = server.post(GOOD).json
    assert server.post(iter([GOOD[:40], GOOD[40:]])).json == wanted
    with requests.Session() as session:
        session.trust_env = False
        files = {"any name": ("../größe.png", GOOD)}
        answer = session.post(server.url.geturl(), {"note": "a" * 2_000_000}, files=files)
    assert answer.json() == {**wanted, "source": "../größe.png"}


def test_each_of_many_clients_gets_its_own_answer(server, detector):
    def check(number):
        pixels, conf = scene(number, width=64 + number), (0.3, 0.95)[number % 2]
        answer = server.post(encoded(pixels)[: -30 if number % 7 == 0 else None], f"conf={conf}")
        if number % 7 == 0:
            return answer.status == 400
        scores = [row["confidence"] for row in answer.json["detections"]]
        wanted = pytest.approx(detector(pixels, conf=conf).confidence, abs=1e-4)
        return scores == wanted and answer.json["width"] == pixels.shape[1]

    with ThreadPoolExecutor(32) as pool:
        assert all(pool.map(check, range(128)))


def test_shared_batches_give_darknets_detections(residual, runtime, tmp_path):
    def check(case):
        answer = server.post(case.path.read_bytes(), "conf=0.1").json
        rows, size = answer["detections"], (answer["width"], answer["height"])
        columns = (
            np.array([row[key] for row in rows]) for key in ("xyxy", "confidence", "class_id")
        )
        assert_same(case.detections, Detections(*columns, case.detections.names, *size))

    with (
        serving(residual, tmp_path, "--runtime", runtime) as server,
        ThreadPoolExecutor(48) as pool,
    ):
        list(pool.map(check, list(read_golden(RESIDUAL).pictures) * 16))


@pytest.mark.parametrize(
    ("body", "query", "headers", "status", "cause"),
    [
        (b"", "", {}, 400, "empty"),
        (GOOD[:-30], "", {}, 400, "cut short"),
        (DOG.read_bytes()[:50_000], "", {}, 400, "cut short"),
        (bytes(DOG), "", {}, 400, "not a picture"),
        (json.dumps({"url": DOG.as_uri()}), "", {}, 400, "not a picture"),
        (form((b'name="a"; filename="%s"' % bytes(DOG), b"")), "", FORM, 400, "empty"),
        (GOOD, "source=dog.jpg", {}, 400, "'source' is not a parameter"),
        (GOOD, "conf=50", {}, 400, "from 0 to 1"),
        (GOOD, "conf=nan", {}, 400, "from 0 to 1"),
        (GOOD, "iou=%1b%ff", {}, 400, "iou is"),
        (GOOD, "conf=0.1&conf=0.2", {}, 400, "2 times"),
        (GOOD, "classes=rad", {}, 400, "no class 'rad'"),
        (GOOD, "classes=" + "9" * 5000, {}, 400, "class"),
        (GOOD, "classes=", {}, 400, "names or numbers"),
        (GOOD, "", {"Content-Encoding": "gzip"}, 415, "Content-Encoding"),
        (GOOD, "", {"Content-Type": "multipart/form-data"}, 400, "no boundary"),
        (GOOD, "", FORM, 400, "multipart form"),
        (form((b'name="a"', b"dog.jpg")), "", FORM, 400, "0 files"),
        (form(*[(b'name="a"; filename="a"', GOOD)] * 2), "", FORM, 400, "2 files"),
        (form(*[(b'name="a"', b"")] * 100), "", FORM, 400, "fields"),
        (form((b'name="a"; filename="a"', GOOD), end=b""), "", FORM, 400, "cut short"),
        (form((b'name="conf"', b"0.9"), (b'filename="a"', GOOD)), "", FORM, 400, "in the query"),
        (png_header(9000, 9000), "", {}, 413, "9000x9000"),
        (png_header(90000, 90000), "", {}, 413, "90000x90000"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_bad_input_gets_its_cause(server, body, query, headers, status, cause):
    answer = server.post(body, query, headers)
    assert answer.status == status
    assert cause in answer.error
    assert server.metric("yolotrt_held_bytes") == 0


def test_what_is_too_large_is_refused_before_it_has_arrived(server):
    start = png_header(9000, 9000) + bytes(2 << 20)
    in_form = form((b'filename="a"', start), end=b"")
    for connection, cause in [
        (server.begin(b"", (32 << 20) + 1, headers="Expect: 100-continue\r\n"), "33,554,432 bytes"),
        (server.begin(start, 30 << 20), "70,000,000 pixels"),
        (
            server.begin(in_form, 30 << 20, "", f"Content-Type: {FORM['Content-Type']}\r\n"),
            "pixels",
        ),
    ]:
        with connection:
            answer = answer_on(connection)
        assert answer.status == 413
        assert cause in answer.error


def test_other_paths_and_methods_are_explained(server):
    wrong_method, wrong_path = server.ask("GET", "/detect"), server.ask("POST", "/", GOOD)
    assert (wrong_method.status, wrong_method.headers["Allow"]) == (405, "POST")
    assert wrong_path.status == 404
    assert "POST a picture to /detect" in wrong_path.error


def test_the_metrics_count_requests(server):
    names = [f'yolotrt_requests_total{{status="{status}"}}' for status in (200, 400)]
    names += ["yolotrt_request_duration_seconds_count", "yolotrt_detections_total"]
    before = [server.metric(name) for name in names]
    for body in (GOOD, GOOD, b"junk"):
        server.post(body)
    assert [server.metric(name) - old for name, old in zip(names, before, strict=True)] == [
        2,
        1,
        2,
        4,
    ]


def test_the_openapi_description_fits_the_answer(server):
    description, answer = server.ask("GET", "/openapi.json").json, server.post(GOOD).json
    schemas = description["components"]["schemas"]
    assert set(description["paths"]) == {"/detect", "/health", "/metrics"}
    assert set(schemas["Result"]["required"]) == set(answer)
    assert set(schemas["Detection"]["required"]) == set(answer["detections"][0])


def test_a_failed_runtime_gives_500_and_bad_health_until_it_runs_again(server):
    health = server.ask("GET", "/health")
    assert (health.status, health.json["names"]) == (200, ["red", "blue"])
    server.fail.touch()
    answer, health = server.post(GOOD), server.ask("GET", "/health")
    server.fail.unlink()
    assert (answer.status, answer.error) == (500, "the GPU is out of memory")
    assert health.status == 503
    assert server.ask("GET", "/health").status == 200


def test_it_listens_on_loopback_and_a_port_in_use_is_an_error(server, capsys):
    assert server.url.hostname == "127.0.0.1"
    assert main(["serve", "--model", "absent.cfg", "--port", str(server.url.port)]) == 1
    assert "give another --host or --port" in capsys.readouterr().err
