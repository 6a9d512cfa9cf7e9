"""The parts of `fit.kde`: the estimate, its bandwidth, and rows with missing cells."""
