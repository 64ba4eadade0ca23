"""`verify --model FILE.onnx` and `verify --url`."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import onnx
import pytest

from tests.goldens import FOLDER
from tests.regression.small import golden, last_line
from tests.serving.conftest import serving
from yolotrt.darknet.network import read_cfg
from yolotrt.regression import verify
from yolotrt.regression.golden import read_golden
from yolotrt.regression.seeded import write_weights

KINDS = {
    "heads": [],
    "batch": ["--batch=3", "--opset=9"],
    "end-to-end": ["--end-to-end", "--batch=dynamic"],
    "nms": ["--end-to-end", "--nms", "--conf=0.1"],
}


@pytest.fixture
def export(cli, small):
    def run(fork, *options):
        model = "--model", small[fork].cfg, "--weights", small[fork].weights
        assert cli("export", *model, "-o", "m.onnx", *options)[0] == 0
        return "m.onnx"

    return run


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_export_passes(kind, fork, export, cli):
    status, report, _ = cli("verify", golden(fork), "--model", export(fork, *KINDS[kind]))
    assert status == 0, report
    assert "not checked" not in report
    assert ("to the code round it" in report) == (kind != "nms")


@pytest.mark.parametrize("kind", KINDS)
def test_an_export_for_another_darknet_fails(kind, export):
    path = export("pjreddie", "--darknet=alexeyab", *KINDS[kind])
    result = verify(golden("pjreddie"), model=path)
    assert not result and "run as alexeyab" in str(result)


def test_an_export_for_hank_ai_is_run_in_its_way(cli):
    path = FOLDER / "seeded-hank-ai.json"
    model = read_golden(path).model
    write_weights(read_cfg(model.cfg, model.size), "w", model.seed, "alexeyab")
    options = "--model", model.cfg, "--weights=w", "--size={}x{}".format(*model.size)
    cli("export", *options, "--darknet=hank-ai", "-o", "m.onnx")
    assert verify(path, model="m.onnx")


def test_a_built_in_threshold_above_the_golden_files_is_reported(export):
    nms = "--end-to-end", "--nms"
    result = verify(golden("pjreddie"), model=export("pjreddie", *nms))
    assert result and last_line(result).endswith("not checked: detections under 0.5")
    result = verify(golden("pjreddie"), model=export("pjreddie", *nms, "--conf=1"))
    assert not result and "nothing can be compared" in last_line(result)
    assert not verify(golden("pjreddie"), model=export("pjreddie", *nms, "--conf=.1", "--iou=.9"))


def test_other_onnx_files_get_one_line(export, cli, tmp_path):
    graph = onnx.load(export("pjreddie"))
    graph.ClearField("metadata_props")
    onnx.save(graph, "bare.onnx")
    (tmp_path / "text.onnx").write_text("no graph")
    for name, message in (
        ("bare", "lacks"),
        ("text", "cannot be loaded"),
        ("no", "cannot be read"),
    ):
        status, _, error = cli("verify", golden("pjreddie"), "--model", f"{name}.onnx")
        assert (status, error.count("\n")) == (1, 1)
        assert f"{name}.onnx: {message}" in error


def test_a_running_serve(residual, cli, tmp_path):
    with serving(residual, tmp_path, "--runtime", "cpu") as server:
        for url in (server.url.geturl(), server.url.netloc):
            status, report, _ = cli("verify", golden("pjreddie"), "--url", url)
            assert status == 0, report
        assert cli("verify", golden("alexeyab"), "--url", url)[0] == 1
        server.process.terminate()


@pytest.fixture
def scripted():
    """A server that gives the answers in its list, and the last one ever after."""
    answers = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            status, body = answers.pop(0) if len(answers) > 1 else answers[0]
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", answers
        server.shutdown()


def test_a_busy_server_is_asked_again_and_a_refusal_fails_its_picture(scripted):
    url, answers = scripted
    rows = read_golden(golden("pjreddie")).pictures[0].detections.to_dicts()
    answers += [(503, ""), (200, json.dumps({"detections": rows})), (413, '{"error": "too big"}')]
    result = verify(golden("pjreddie"), url=url)
    assert result.pictures[0].passed and "too big" in result.pictures[1].problem
    assert last_line(result).endswith("1 of 2 pictures refused by the server")


@pytest.mark.parametrize("answer", [(404, ""), (302, ""), (200, "<html>"), (200, ""), (200, "{}")])
def test_another_kind_of_server_gets_one_line_without_the_urls_secrets(scripted, answer, cli):
    url, answers = scripted
    answers.append(answer)
    secret = url.replace("//", "//me:hunter2@") + "/detect?token=abcdef123456"
    status, _, error = cli("verify", golden("pjreddie"), "--url", secret)
    assert (status, error.count("\n")) == (1, 1)
    assert "127.0.0.1" in error and "hunter2" not in error and "abcdef" not in error
