"""How many threads a factorisation gets."""

from contextlib import AbstractContextManager, nullcontext

from ellipsa.kernels.threads import one_blas_thread

# BLAS keeps narrower matrices on one thread by itself, and wider ones repay its threads.
_SHARED_AT_A_LOSS = range(32, 1025)


def blas_threads_for(width: int) -> AbstractContextManager[None]:
    """NumPy and SciPy each bring a BLAS, whose idle threads spin and slow the other's down."""
    return one_blas_thread() if width in _SHARED_AT_A_LOSS else nullcontext()
