"""The files of the self-test, which are small enough to serve most tests here."""

from tests.support import ROOT

SELF_TEST = ROOT / "yolotrt" / "regression" / "selftest"
WIDE, TALL = SELF_TEST / "wide.png", SELF_TEST / "tall.png"
SEEDS = {"pjreddie": 0, "alexeyab": 0}
NAMES = ('<b>cat</b> & "co": 5%', "traffic light", "back\\new")


def cfg(fork):
    return SELF_TEST / {"pjreddie": "residual.cfg", "alexeyab": "split.cfg"}[fork]


def golden(fork):
    return cfg(fork).with_suffix(".json")
