"""`fit.classifier` and its parts: class summaries, families of candidate densities, and their pooling."""
