"""The max pool bug of AlexeyAB's AVX build is named, against what that build really gives."""

import os
import shutil

import pytest

from tests.regression import writers
from tests.regression.small import RECORDED, WIDE, edit, last_line
from yolotrt.regression import verify
from yolotrt.regression.golden import read_golden, write_golden

SOUND, FAULTY = RECORDED / "pools.json", RECORDED / "pools-avx.json"
MODEL = "--model", RECORDED / "pools.cfg", "--seed=1"


@pytest.fixture
def library():
    if not (path := os.environ.get("ALEXEYAB_AVX_LIBDARKNET")):
        pytest.skip("needs AlexeyAB's Darknet, built with AVX=1, in $ALEXEYAB_AVX_LIBDARKNET")
    return path


def saved(path, folder):
    return writers.darknet_out([("wide.png", read_golden(path).pictures[0].detections)], folder)


def test_verify_names_the_side_that_has_it(tmp_path):
    assert verify(SOUND, runtime="cpu")
    for options in ({"runtime": "cpu"}, {"detections": saved(SOUND, tmp_path)}):
        line = last_line(verify(FAULTY, **options))
        assert "the Darknet that was recorded has the maxpool bug" in line
        assert "(layer 1, 3)" in line and "AVX=0" in line
    line = last_line(verify(SOUND, detections=saved(FAULTY, tmp_path)))
    assert "the pipeline has the maxpool bug" in line


def test_other_failures_of_such_a_network_are_not_put_down_to_it(tmp_path):
    assert "AVX" not in str(verify(SOUND, runtime="cpu", precision="fp16"))
    write_golden(read_golden(SOUND), tmp_path / "g.json")
    edit(tmp_path / "g.json", lambda document: document["pictures"][0]["detections"].pop(0))
    result = verify(tmp_path / "g.json", runtime="cpu")
    assert not result and not result.causes


def test_it_is_suggested_where_it_cannot_be_proved(tmp_path):
    for name in (FAULTY.name, "pools.cfg"):
        shutil.copy(RECORDED / name, tmp_path)  # without the picture
    result = verify(tmp_path / FAULTY.name, detections=saved(SOUND, tmp_path))
    assert not result.causes and "AVX" in result.advice


def test_record_warns_and_compare_names_it(library, cli):
    status, _, said = cli("record", WIDE, "--library", library, "-o", "g.json", *MODEL)
    assert status == 0 and "has the maxpool bug" in said
    status, table, _ = cli("compare", WIDE, library, "--runtime=cpu", *MODEL)
    assert status == 1
    assert "departure: layer 1 [maxpool]\n  - Darknet (alexeyab) has the maxpool bug" in table
