"""Fits of a target on predictors."""
