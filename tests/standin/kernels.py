"""Compiles CUDA source for the CPU, and launches its kernels."""

import ctypes
import functools
import re
import subprocess
import tempfile
from pathlib import Path

HEADER = Path(__file__).with_name("cuda.h")
REWRITES = [
    (r'asm\("cvt\.rn\.f16\.f32 [^\n]*"f"\(x\)\);', "*to = bits<half>((_Float16)x);"),
    (r'asm\("cvt\.f32\.f16 [^\n]*"h"\(from\)\);', "x = bits<_Float16>(from);"),
    (r"extern __shared__ (\w+) (\w+)\[\];", r"\1* \2 = (\1*)dynamic_shared;"),
]
"""What C++ has no way to define: inline PTX, and dynamic shared memory."""

_folder = tempfile.TemporaryDirectory(prefix="standin")


def machine_code(text, *_):
    """In place of a cubin, the source itself."""
    return text.encode()


@functools.cache
def load(source):
    text = source.decode()
    for pattern, replacement in REWRITES:
        text = re.sub(pattern, replacement, text)
    library = Path(tempfile.mkdtemp(dir=_folder.name), "kernels.so")
    command = ["g++", "-std=c++17", "-O1", "-w", "-ffp-contract=off", "-fno-strict-aliasing"]
    command += ["-fno-gnu-unique", "-shared", "-fPIC", "-include", HEADER, "-x", "c++", "-"]
    subprocess.run([*command, "-o", library], input=text.encode(), check=True)
    return Module(ctypes.CDLL(str(library)), text)


class Module:
    def __init__(self, library, text):
        self._library, self._text = library, text

    def kernel(self, name):
        """The function that launches it, and how many arguments it takes."""
        function = getattr(self._library, name)
        declared = re.search(rf"\b{name}\(([^)]*)\)\s*\{{", self._text)

        def launch(shape, arguments):
            words = (ctypes.c_uint64 * 8)(*arguments)
            self._library.launch(function, (ctypes.c_uint * 5)(*shape), words)

        return launch, declared[1].count(",") + 1
