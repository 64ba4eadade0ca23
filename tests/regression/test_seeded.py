import numpy as np
import pytest

from tests.regression.small import SEEDS, cfg
from tests.support import DOG, libdarknet, reference
from yolotrt.darknet.catalog import BUILT_IN
from yolotrt.darknet.model import load_model
from yolotrt.darknet.network import read_cfg
from yolotrt.regression.darknet import Darknet
from yolotrt.regression.seeded import write_weights


def test_the_seed_alone_decides_the_bytes(small, fork, tmp_path):
    for seed in (SEEDS[fork], 99):
        write_weights(read_cfg(cfg(fork)), tmp_path / "again", seed, fork)
        same = (tmp_path / "again").read_bytes() == small[fork].weights.read_bytes()
        assert same == (seed == SEEDS[fork])


def test_the_header_tells_the_fork(fork, tmp_path):
    write_weights(read_cfg(cfg("pjreddie")), tmp_path / "w", 0, fork)
    assert load_model(cfg("pjreddie"), tmp_path / "w").variant.name == fork


def test_batch_norm_is_no_identity(small):
    for name, values in small["pjreddie"].parameters.arrays[1].items():
        assert np.ptp(values) > 0.1, name


@pytest.mark.slow
@pytest.mark.parametrize("name", ["yolov3", "yolov4", "yolov7", "csresnext50-panet-spp"])
def test_deep_networks_stay_scaled_and_detect_sparsely(name, tmp_path):
    path = BUILT_IN[name].cfg if name in BUILT_IN else reference(f"cfg/{name}.cfg")
    network = read_cfg(path, 192)
    write_weights(network, tmp_path / "w", 0, "alexeyab")
    with Darknet(libdarknet("alexeyab"), path, tmp_path / "w", (192, 192)) as darknet:
        run = darknet.run(DOG, 0.005, layers=True)
    assert all(0.05 < output.std() < 10 for output in run.layers)
    assert 1 <= (run.detections.confidence > 0.5).sum() <= 60
    assert 100 <= len(run.detections) <= 2000
