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
    (r"(?s)// The PTX that layers\.cu .*(?=// The kernels of)", '#include "tensor_cores.h"\n'),
    (r"(?s)__device__ void load_matrix.*(?=__device__ uint4 pack)", '#include "tensor_cores.h"\n'),
    (
        r'(extern "C" __global__ .* (\w+))\(const (\w+) (\w+)\) \{',
        r'extern "C" const int \2_words = sizeof(\3) / 8; \1(const \3& \4) {',
    ),
]
"""What C++ has no way to define: inline PTX, dynamic shared memory, and a struct as argument."""

_folder = tempfile.TemporaryDirectory(prefix="standin")


def machine_code(text, capability):
    """In place of a cubin, the source itself."""
    return f"#define HOPPER {int(capability == (9, 0))}\n{text}".encode()


@functools.cache
def load(source):
    text = source.decode()
    for pattern, replacement in REWRITES:
        text = re.sub(pattern, replacement, text)
    library = Path(tempfile.mkdtemp(dir=_folder.name), "kernels.so")
    command = ["g++", "-std=c++17", "-O1", "-w", "-ffp-contract=off", "-fno-strict-aliasing"]
    command += ["-fno-gnu-unique", "-shared", "-fPIC", "-include", HEADER, "-x", "c++", "-"]
    command += ["-I", HEADER.parent]
    subprocess.run([*command, "-o", library], input=text.encode(), check=True)
    return Module(ctypes.CDLL(str(library)), text)


class Module:
    def __init__(self, library, text):
        self._library, self._text = library, text

    def kernel(self, name):
        """The function that launches it, and how many words of arguments it takes."""
        function = getattr(self._library, name)
        declared = re.search(rf"\b{name}\(([^)]*)\)\s*\{{", self._text)
        declared = declared or re.search(r"\bname\(([^)]*)\)", self._text)  # a macro declares it
        takes_struct = hasattr(self._library, f"{name}_words")

        def launch(shape, arguments):
            fields = (ctypes.c_uint64 * len(arguments))(*arguments)
            words = (ctypes.c_uint64 * 8)(*([ctypes.addressof(fields)] if takes_struct else fields))
            self._library.launch(function, (ctypes.c_uint * 5)(*shape), words)

        if takes_struct:
            return launch, ctypes.c_int.in_dll(self._library, f"{name}_words").value
        return launch, declared[1].count(",") + 1
