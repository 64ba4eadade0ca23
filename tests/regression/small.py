"""The files of the self-test, which are small enough to serve most tests here."""

import json

from tests.support import ROOT

SELF_TEST = ROOT / "yolotrt" / "regression" / "selftest"
RECORDED = ROOT / "tests" / "regression" / "recorded"
WIDE, TALL = SELF_TEST / "wide.png", SELF_TEST / "tall.png"
SEEDS = {"pjreddie": 0, "alexeyab": 0}
NAMES = ('<b>cat</b> & "co": 5%', "traffic light", "back\\new")


def cfg(fork):
    return SELF_TEST / {"pjreddie": "residual.cfg", "alexeyab": "split.cfg"}[fork]


def golden(fork):
    return cfg(fork).with_suffix(".json")


def edit(path, change):
    """Apply `change` to a JSON file's content."""
    document = json.loads(path.read_text("utf-8"))
    change(document)
    path.write_text(json.dumps(document))


def last_line(report):
    return str(report).splitlines()[-1]
