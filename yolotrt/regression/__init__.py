"""Comparison with a real Darknet and with labels."""

from yolotrt.regression.verification import Verification, assert_matches, verify

__all__ = ["Verification", "assert_matches", "verify"]
