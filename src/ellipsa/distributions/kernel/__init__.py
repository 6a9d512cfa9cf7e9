"""Kernel densities: the distribution, the shapes of its kernels, its CDF on a line, and its values on a grid."""
