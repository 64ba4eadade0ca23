"""A PyCUDA application detects in a frame that is already on the GPU.

python samples/pycuda_app.py samples/dog.jpg [autoinit|own]
"""

import sys

import numpy as np
import pycuda.driver as cuda
from PIL import Image
from pycuda import gpuarray

from yolotrt import Detector


def work(path: str) -> None:
    context = cuda.Context.get_current()
    bgr = np.asarray(Image.open(path).convert("RGB"))[:, :, ::-1].copy()
    frame = gpuarray.to_gpu(bgr)  # stands for a decoder's or a kernel's output
    with Detector("yolov3-tiny", runtime="tensorrt") as detect:
        print(detect(frame))
    print("context unchanged:", cuda.Context.get_current() == context and frame.get().any())


if __name__ == "__main__":
    if sys.argv[2:] == ["own"]:
        cuda.init()
        own = cuda.Device(0).make_context()
        try:
            work(sys.argv[1])
        finally:
            own.pop()
    else:
        import pycuda.autoinit  # noqa: F401

        work(sys.argv[1])
