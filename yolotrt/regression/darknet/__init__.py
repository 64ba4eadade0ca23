"""A real Darknet, run from its libdarknet.so in a process of its own."""

from yolotrt.regression.darknet.driver import Darknet, Run

__all__ = ["Darknet", "Run"]
