"""TensorRT: building engines, and running them between our own two kernels."""
