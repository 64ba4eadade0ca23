import os
import subprocess
import sys

import pytest

from tests.support import DOG, ROOT

FORKING = """
import os, signal, sys, time, yolotrt
detect = yolotrt.Detector(sys.argv[1], runtime="cpu", conf=0.1)
found = detect(sys.argv[2]).to_dicts()
time.sleep(1)  # lets ONNX Runtime's threads fall asleep
if not (child := os.fork()):
    signal.alarm(20)
    sys.exit(not found or detect(sys.argv[2]).to_dicts() != found)
sys.exit(os.waitpid(child, 0)[1] != 0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_detects_and_exits(residual):
    command = [sys.executable, "-c", FORKING, residual, DOG]
    subprocess.run(command, cwd=ROOT, env={**os.environ, "OMP_NUM_THREADS": "3"}, check=True)
