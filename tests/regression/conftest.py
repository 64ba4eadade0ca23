import pytest

from tests.regression.small import SEEDS, cfg
from yolotrt.cli.main import main
from yolotrt.darknet.model import load_model
from yolotrt.darknet.network import read_cfg
from yolotrt.regression.seeded import write_weights


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """The self-test's two networks as loaded models, by the fork that each is for."""
    folder, models = tmp_path_factory.mktemp("small"), {}
    for fork in SEEDS:
        write_weights(read_cfg(cfg(fork)), folder / f"{fork}.weights", SEEDS[fork], fork)
        models[fork] = load_model(cfg(fork), folder / f"{fork}.weights")
    return models


@pytest.fixture(params=SEEDS)
def fork(request):
    return request.param


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder: its status, output and messages."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (main([*map(str, arguments)]), *capsys.readouterr())
