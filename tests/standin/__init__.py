"""A stand-in GPU over host memory, so that the GPU runtimes' host code runs without one.

Our own kernels run as they are, compiled for the CPU. It shows nothing about real hardware.
"""
