"""Linear, quadratic and regularized discriminant analysis."""
