"""Figures of distributions, models and results. Each draws on a Matplotlib `ax`, or a new one, and returns it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
