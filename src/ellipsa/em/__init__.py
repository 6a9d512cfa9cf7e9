"""The steps and starts of EM, which the mixtures, the classifiers and the table model share."""
