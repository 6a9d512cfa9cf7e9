"""Covariance matrices that travel with their factors."""
