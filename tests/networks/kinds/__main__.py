"""Records these goldens again: python -m tests.networks.kinds PJREDDIE_LIBRARY ALEXEYAB_LIBRARY"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from tests.networks.kinds import CASES, CONF, FOLDER, LAYERS, PICTURES, SEED, sample
from yolotrt.darknet.cfg import read_sections
from yolotrt.regression.darknet import Darknet
from yolotrt.regression.golden import write_golden
from yolotrt.regression.recording import record
from yolotrt.vision.pictures import read_picture


def record_case(name, model, library):
    equivalent = FOLDER / f"{name}-equivalent.cfg"
    given = replace(model, cfg=equivalent) if equivalent.exists() else model
    with Darknet(library) as darknet:
        golden = record(darknet, given, PICTURES, CONF, seed=SEED)
        picture = read_picture(PICTURES[0], grey=model.spec.channels == 1)
        layers = darknet.run(picture, layers=True).layers
    golden = replace(golden, model=replace(golden.model, cfg=model.cfg))
    write_golden(golden, FOLDER / f"{name}.json")
    if given is not model:
        pairs = zip(layers, read_sections(equivalent)[1:], strict=True)
        layers = [output for output, section in pairs if section.entry("stands_for")]
    if name in LAYERS:
        shapes, samples = [output.shape for output in layers], list(map(sample, layers))
        np.savez_compressed(FOLDER / f"{name}.npz", shapes=shapes, samples=samples)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for fork in ("pjreddie", "alexeyab"):
        parser.add_argument(fork, help=f"the libdarknet.so of {fork}'s Darknet, built for the CPU")
    libraries = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as scratch:
        for name, case in CASES.items():
            record_case(name, case.load(Path(scratch)), libraries[case.fork])
