"""Numerical methods that several families share: gamma functions, quadrature and quantile search."""
