"""Fits of one variable or of counts: closed forms, conjugate updates and general maximum likelihood."""
