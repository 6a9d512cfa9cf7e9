"""Regression models, and the design matrices and least squares that they share."""
