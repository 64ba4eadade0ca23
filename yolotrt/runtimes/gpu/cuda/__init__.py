"""Float32 results from FP16 tensor cores, with our own kernels and no engine build."""
