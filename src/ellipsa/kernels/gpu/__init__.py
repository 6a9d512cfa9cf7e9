"""The row primitives for PyTorch tensors, and the Triton kernels that can stand in for the heaviest."""
