"""The average of Gaussian mixtures that gives a table its joint density."""
