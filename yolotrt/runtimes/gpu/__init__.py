"""What the GPU runtimes share: the driver, memory, our kernels and CUDA graphs."""
