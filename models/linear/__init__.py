"""Models that are linear in their terms: the design, the scorer and logistic fitting."""
