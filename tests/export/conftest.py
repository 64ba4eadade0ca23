import onnxruntime
import pytest

from tests.networks.kinds import CASES


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    return {name: case.load(folder) for name, case in CASES.items()}


@pytest.fixture(scope="session")
def session():
    """Opens a graph in ONNX Runtime, as somebody without this package would."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return lambda graph: onnxruntime.InferenceSession(graph.SerializeToString(), options)
