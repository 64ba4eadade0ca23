"""The Triton sample on the real server, which the nvidia-pytriton wheel holds."""

import importlib.util
import json
import os
import socket
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from tests.apps.media import python, wait_until
from tests.support import DOG, ROOT
from yolotrt.cli.main import main

SAMPLE = ROOT / "samples" / "triton"
PYTRITON = importlib.util.find_spec("pytriton")

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PYTRITON, reason="needs nvidia-pytriton"),
    pytest.mark.skipif(np.__version__ >= "2", reason="that Triton needs NumPy 1"),
]


@pytest.fixture(scope="module")
def address(tiny_weights, tmp_path_factory):
    from tritonclient.http import InferenceServerClient

    home, backends = Path(PYTRITON.origin).parent / "tritonserver", tmp_path_factory.mktemp("back")
    stubs = home / "python_backend_stubs" / sysconfig.get_python_version()
    (backends / "python").mkdir()
    for path in [*(home / "backends" / "python").iterdir(), *stubs.iterdir()]:
        (backends / "python" / path.name).symlink_to(path)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [home / "bin" / "tritonserver", f"--model-repository={SAMPLE / 'models'}"]
    command += [f"--backend-directory={backends}", "--allow-grpc=0", "--allow-metrics=0"]
    command += ["--http-address=127.0.0.1", f"--http-port={port}", "--exit-timeout-secs=5"]
    libraries = [sysconfig.get_config_var("LIBDIR"), home.parents[1] / "nvidia_pytriton.libs"]
    environment = {
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries)),
        # The back end takes its packages from the first Python on the path.
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
    }

    def is_ready():
        assert server.poll() is None, "Triton has stopped"
        with suppress(OSError), InferenceServerClient(f"127.0.0.1:{port}") as client:
            return client.is_model_ready("yolotrt")

    with subprocess.Popen(command, env=os.environ | environment) as server:
        try:
            wait_until(is_ready)
            yield f"127.0.0.1:{port}"
        finally:
            server.terminate()


def test_what_the_client_prints_passes_verify(address):
    with python(SAMPLE / "client.py", address, DOG) as client:
        Path("found.jsonl").write_bytes(client.communicate()[0])
    golden = str(ROOT / "samples" / "dog.golden.json")
    assert main(["verify", golden, "--detections", "found.jsonl"]) == 0


def test_a_bad_picture_fails_only_its_own_request(address):
    from tritonclient.http import InferenceServerClient, InferenceServerException, InferInput

    def send(*pictures):
        tensor = InferInput("picture", [len(pictures), 1], "BYTES")
        tensor.set_data_from_numpy(np.array(pictures, object)[:, None])
        return client.async_infer("yolotrt", [tensor])

    dog = DOG.read_bytes()
    with InferenceServerClient(address, concurrency=4) as client:
        one, bad, two = send(dog), send(bytes(DOG)), send(dog, dog)
        with pytest.raises(InferenceServerException, match="not a picture"):
            bad.get_result()
        (alone,), both = (sent.get_result().as_numpy("result").ravel() for sent in (one, two))
    assert list(both) == [alone, alone]
    assert json.loads(alone)["detections"]
