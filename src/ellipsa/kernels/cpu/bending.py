"""knee * asinh(x / knee) on vectors, several times faster than NumPy's asinh."""

from ellipsa.kernels.cpu.elementary import log
from ellipsa.kernels.cpu.jit import In1, Out1, kernel
from ellipsa.kernels.cpu.lanes import read, write
from ellipsa.kernels.cpu.simd import LANES, copysign, sqrt, where


@kernel
def bend(x: In1, knee: In1, out: Out1) -> None:
    """For `lanes.elementwise`. Near zero the error is absolute, about a rounding error of `knee`."""
    rate = 1 / knee[0]
    for start in range(0, len(out), LANES):
        value = read(x, start)
        size = abs(value) * rate
        hypotenuse = where(size > 1e8, size, sqrt(1.0 + size * size))
        write(out, start, copysign(knee[0] * log(size + hypotenuse), value))
