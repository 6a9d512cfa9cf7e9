"""One Gaussian fitted to a table: estimators of its covariance, whitening and partial correlations."""
