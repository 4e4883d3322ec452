"""The kernels of a pass over the rows, which gives the logistic loss and its gradient."""

import numpy as np
from numba import int64

from models.core.arrays import Floats, Integers
from models.core.jit import kernel, reads, writes

# This floor keeps products of probabilities clear of subnormal numbers, which are slow.
_LOWEST_SCORE = -200.0
# So many rows at a time stay in the nearest cache.
_RUN = 16

_ROWS = (reads(np.float64, 2), reads(np.int64), reads(np.float64))


@kernel((*_ROWS, reads(np.float64), *[writes(np.float64)] * 3), fastmath={"reassoc", "contract"})
def evaluate_binary(
    numbers: Floats,
    target: Integers,
    weights: Floats,
    coefficients: Floats,
    shared: Floats,
    fitted: Floats,
    gradient: Floats,
) -> float:
    """`Likelihood._evaluate` for two classes. `weights` and `shared` may be empty."""
    width, loss = numbers.shape[1], 0.0
    scores, slopes = np.empty(_RUN), np.zeros(width)
    for start in range(0, len(numbers), _RUN):
        run = numbers[start : start + _RUN]
        for i in range(len(run)):
            score = coefficients[0] + (shared[start + i] if len(shared) else 0.0)
            for j in range(width):
                score += coefficients[1 + j] * run[i, j]
            scores[i] = score
        # Rows of equal weight share one logarithm, which would cost as much as all the rest.
        run_loss, product = 0.0, 1.0
        for i in range(len(run)):
            sign = 1.0 - 2.0 * target[start + i]
            wrong = sign * scores[i]
            small = np.exp(max(-abs(wrong), _LOWEST_SCORE))
            weight = weights[start + i] if len(weights) else 1.0
            run_loss += weight * (max(wrong, 0.0) + (np.log1p(small) if len(weights) else 0.0))
            product *= 1 + small
            fitted[start + i] = (1.0 if wrong > 0 else small) / (1 + small)
            scores[i] = weight * sign * fitted[start + i]
            gradient[0] += scores[i]
        loss += run_loss + (0.0 if len(weights) else np.log(product))
        for i in range(len(run)):
            residual = scores[i]
            if len(shared):
                shared[start + i] = residual
            for j in range(width):
                slopes[j] += residual * run[i, j]
    for j in range(width):
        gradient[1 + j] = slopes[j]
    return loss


@kernel((writes(np.float64, 2), reads(np.float64), reads(np.int64)))
def lower_scores(scores: Floats, intercepts: Floats, target: Integers) -> Floats:
    """Add the intercepts to `scores` (n_classes, n_rows), and bring each row's highest to 0.

    Returns each row's score for its own class.
    """
    classes, rows = scores.shape
    highest, own = np.full(rows, -np.inf), np.empty(rows)
    for k in range(classes):
        for row in range(rows):
            score = scores[k, row] + intercepts[k]
            highest[row] = score if score > highest[row] else highest[row]
    for row in range(rows):
        own[row] = scores[target[row], row] + intercepts[target[row]] - highest[row]
    for k in range(classes):
        for row in range(rows):
            score = scores[k, row] + intercepts[k] - highest[row]
            scores[k, row] = _LOWEST_SCORE if score < _LOWEST_SCORE else score
    return own


@kernel((writes(np.float64, 2), reads(np.int64), reads(np.float64), writes(np.float64, 2), int64))
def normalize_odds(
    odds: Floats, target: Integers, weights: Floats, fitted: Floats, start: int
) -> Floats:
    """Turn `odds` into weighted residuals, and put probabilities in `fitted` from row `start`.

    Returns each row's sum of odds.
    """
    classes, rows = odds.shape
    sums = np.zeros(rows)
    for k in range(classes):
        for row in range(rows):
            sums[row] += odds[k, row]
    scales = 1 / sums
    for k in range(classes):
        probabilities = fitted[k, start : start + rows]
        for row in range(rows):
            probabilities[row] = odds[k, row] * scales[row]
            odds[k, row] = (probabilities[row] - (target[row] == k)) * weights[row]
    return sums
