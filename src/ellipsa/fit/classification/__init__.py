"""The parts of `fit.classifier`: class summaries, families of candidate densities, and their pooling."""
