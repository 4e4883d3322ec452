"""What a discriminant analysis takes to fit."""

from models.family import Cost, Shape


def moments_cost(shape: Shape, covariances: int, factorizations: int = 1) -> Cost:
    """One pass over the rows, and some factorizations of each of the covariance matrices."""
    passing = shape.rows * shape.terms * (4e-9 + 1e-10 * shape.terms)
    factoring = covariances * factorizations * (1e-4 + 2e-10 * shape.terms**3)
    matrices = 8 * shape.terms**2 * (10 + 5 * covariances)
    return Cost(seconds=1e-3 + passing + factoring, memory=matrices + 32 * shape.rows)
