"""Which Darknet is matched, and what that changes."""

import numpy as np
import pytest

from tests.networks.writing import HEAD, NET, header, random_values, write_cfg
from yolotrt.darknet.model import load_model
from yolotrt.darknet.network import read_cfg
from yolotrt.errors import YoloTrtError
from yolotrt.runtimes import trace

PLAIN, NEWER = (0, 2, 0), (0, 2, 5)
GREEDY = (HEAD[0], HEAD[1] + " nms_kind=greedynms")


def load(folder, sections, version=PLAIN, darknet=None):
    cfg = write_cfg(folder, *sections)
    values = random_values(read_cfg(cfg))
    cfg.with_suffix(".weights").write_bytes(header(*version) + values.tobytes())
    return load_model(cfg, darknet=darknet)


@pytest.mark.parametrize(
    ("sections", "version", "darknet", "expected"),
    [
        ((NET, *HEAD), PLAIN, None, ("pjreddie", True, None)),
        ((NET, *HEAD), (0, 1, 0), None, ("pjreddie", True, None)),
        ((NET, *HEAD), NEWER, None, ("alexeyab", False, None)),
        ((NET + " letter_box=1", *HEAD), NEWER, None, ("alexeyab", True, None)),
        ((NET, "conv activation=mish", *HEAD), PLAIN, None, ("alexeyab", False, None)),
        ((NET, *GREEDY), PLAIN, None, ("alexeyab", False, 0.6)),
        ((NET, *GREEDY), NEWER, "pjreddie-gpu", ("pjreddie-gpu", True, None)),
        ((NET, *HEAD), PLAIN, "alexeyab", ("alexeyab", False, None)),
        ((NET + " letter_box=1", *GREEDY), NEWER, "hank-ai", ("hank-ai", False, None)),
    ],
)
def test_the_variant_follows_the_files_unless_named(sections, version, darknet, expected, tmp_path):
    spec = load(tmp_path, sections, version, darknet).spec
    assert (spec.darknet, spec.letterbox, spec.nms_beta) == expected


@pytest.mark.parametrize(
    ("section", "darknet", "message"),
    [
        ("conv activation=swish", "pjreddie", "activation=swish .* use --darknet alexeyab"),
        ("conv size=3 pad=1 dilation=2", "pjreddie", "dilation=2 works only in alexeyab's"),
        ("maxpool stride_x=2", "pjreddie", "stride_x=2 works only in alexeyab's"),
        ("route layers=0 groups=2", "pjreddie-gpu", "groups=2 works only in alexeyab's"),
        ("sam from=0", "pjreddie", ".sam. works only in alexeyab's"),
        ("shortcut from=0 alpha=2", "alexeyab", "alpha=2 .* use --darknet pjreddie"),
        ("batchnorm", "hank-ai", ".batchnorm. does not work in hank-ai's .* --darknet alexeyab"),
        ("shortcut from=0 beta=2 activation=mish", None, "no Darknet runs this cfg"),
    ],
)
def test_a_cfg_is_never_run_as_a_darknet_that_misreads_it(section, darknet, message, tmp_path):
    with pytest.raises(YoloTrtError, match=rf"model.cfg:\d+: .*{message}"):
        load(tmp_path, (NET, "conv filters=2", section, *HEAD), darknet=darknet)


@pytest.mark.parametrize(("activation", "warnings"), [("logistic", 0), ("linear", 1)])
def test_new_coords_without_its_sigmoid_is_pointed_out(activation, warnings, tmp_path, caplog):
    load(tmp_path, (NET, f"conv filters=7 activation={activation}", HEAD[1] + " new_coords=1"))
    assert sum("model.cfg:8: new_coords=1" in line for line in caplog.messages) == warnings


def test_an_unknown_variant_lists_the_choices():
    with pytest.raises(YoloTrtError, match="choose from pjreddie, pjreddie-gpu, alexeyab"):
        load_model(darknet="hank")


@pytest.mark.parametrize(
    ("darknet", "divisor"),
    [("pjreddie", 1e-3 + 1e-6), ("pjreddie-gpu", 1.1e-5**0.5), ("alexeyab", 1.1e-5**0.5)],
)
def test_each_variant_has_its_batch_norm(darknet, divisor, tmp_path):
    first = "conv filters=1 batch_normalize=1 activation=linear"
    cfg = write_cfg(tmp_path, "net width=1 height=1 channels=1", first, *HEAD)
    values = random_values(read_cfg(cfg))
    values[:5] = 0, 1, 0, 1e-6, 1  # bias, scale, mean, variance and kernel
    cfg.with_suffix(".weights").write_bytes(header() + values.tobytes())
    found = trace(load_model(cfg, darknet=darknet), np.ones((1, 1, 1), np.float32), "cpu")
    assert found.layers[0].item() == pytest.approx(1 / divisor, rel=1e-5)
