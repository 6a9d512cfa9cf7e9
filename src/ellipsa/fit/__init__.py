"""Data in, distribution or model out."""

import lazy_loader

from ellipsa.guesses import guided

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = guided(__name__, _load, __all__)
