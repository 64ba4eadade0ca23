"""Whatever the files hold, the readers give a result or an error of one line a fault."""

import struct
from contextlib import contextmanager

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.networks.kinds import CASES, FOLDER
from tests.networks.writing import header, random_values
from yolotrt.darknet.layers import Layer
from yolotrt.darknet.model import load_model
from yolotrt.darknet.names import read_names
from yolotrt.darknet.network import count_parameters, read_cfg
from yolotrt.errors import YoloTrtError
from yolotrt.export import export_onnx

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

CFGS = [(FOLDER / f"{case.cfg}.cfg").read_text().splitlines() for case in CASES.values()]
KEYS = sorted({line.partition("=")[0] for cfg in CFGS for line in cfg if "=" in line})
NUMBERS = st.integers(-4, 9) | st.integers() | st.floats()
VALUES = st.lists(NUMBERS.map(str), min_size=1, max_size=3).map(",".join) | st.text(max_size=8)
LINES = (
    st.builds("{}={}".format, st.sampled_from(KEYS), VALUES)
    | st.sampled_from([f"[{kind}]" for kind in Layer.KINDS])
    | st.sampled_from([line for cfg in CFGS for line in cfg])
    | st.text(max_size=12)
)


@contextmanager
def result_or_clear_error():
    try:
        yield
    except YoloTrtError as error:
        assert all(map(str.isprintable, getattr(error, "lines", [str(error)]))), ascii(error)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("readers")


@settings(max_examples=300)
@given(
    lines=st.sampled_from(CFGS),
    edits=st.lists(st.tuples(st.integers(0, 400), st.integers(0, 2), LINES), max_size=3),
    size=st.none() | st.integers(1, 64),
)
def test_an_edited_cfg_exports_a_valid_graph_or_is_refused(lines, edits, size, folder):
    lines, cfg = list(lines), folder / "edited.cfg"
    for position, removed, line in edits:
        start = position % len(lines)
        lines[start : start + removed] = [line]
    cfg.write_text("\n".join(lines), "utf-8")
    with result_or_clear_error():
        network = read_cfg(cfg, size)
        if sum(map(count_parameters, network.layers)) < 1e6:
            cfg.with_suffix(".weights").write_bytes(header() + random_values(network).tobytes())
            onnx.checker.check_model(export_onnx(load_model(cfg, size=size)), full_check=True)


@given(content=st.binary(max_size=60), suffix=st.sampled_from([".cfg", ".names", ".data"]))
def test_any_bytes_are_read_or_refused(content, suffix, folder):
    path = (folder / "bytes").with_suffix(suffix)
    path.write_bytes({".cfg": b"[net]\n", ".names": b"", ".data": b"names="}[suffix] + content)
    with result_or_clear_error():
        (read_cfg if suffix == ".cfg" else read_names)(path)


@given(
    version=st.just((0, 2, 0)) | st.tuples(*[st.integers(-1, 1001)] * 3),
    surplus=st.just(0) | st.integers(-20_000, 20_000),
    values=st.lists(st.tuples(st.integers(0, 400), st.floats(width=32)), max_size=4),
)
def test_edited_weights_give_finite_constants_or_are_refused(
    version, surplus, values, classic, folder
):
    data = bytearray(classic.weights.read_bytes())
    struct.pack_into("<3i", data, 0, *version)
    for position, value in values:
        struct.pack_into("<f", data, 20 + 4 * position, value)
    weights = folder / "edited"
    weights.write_bytes((data * 3)[: max(len(data) + surplus, 0)])
    with result_or_clear_error():
        graph = export_onnx(load_model(classic.cfg, weights)).graph
        assert all(np.isfinite(onnx.numpy_helper.to_array(x)).all() for x in graph.initializer)
        assert weights.stat().st_size == len(data) - 20 + len(header(*version))
