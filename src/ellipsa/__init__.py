"""Gaussian probability models of real tables."""

import lazy_loader

from ellipsa.guesses import guided

# The public names are listed in __init__.pyi and load on first use, which keeps start-up short.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = guided(__name__, _load, __all__)
