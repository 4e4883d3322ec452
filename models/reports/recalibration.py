"""Cox's check of calibration: a logistic regression of the outcome on the predicted log-odds."""

import numpy as np
from scipy.special import expit, logit

from models.core.arrays import Floats
from models.reports.ranking import Ranking

_EPSILON = float(np.finfo(np.float64).eps)
#: With more distinct scores, those within one narrow step of log-odds are pooled.
_MOST_SCORES = 10_000
_STEP, _FEWEST_STEPS = 1 / 256, 1_000
_MOST_ITERATIONS = 100
#: After a step this small, Newton's error is near its square.
_SETTLED = 1e-5


def slope_and_intercept(ranking: Ranking) -> tuple[float | None, float | None]:
    """The fitted slope, and the intercept that fits when the slope is held at 1.

    There is no slope unless the classes' scores overlap, since it would be infinite.
    """
    if not ranking.has_both:
        return None, None
    log_odds, positives, negatives = _pooled(ranking)
    ones, gap = np.ones(len(log_odds)), logit(positives.sum() / (positives + negatives).sum())
    centred = log_odds - np.average(log_odds, weights=positives + negatives)
    shift = _fit([ones], centred + gap, positives, negatives)[0]
    intercept = float(shift + gap + centred[0] - log_odds[0])
    of_positives, of_negatives = log_odds[positives > 0], log_odds[negatives > 0]
    if of_positives.min() >= of_negatives.max() or of_negatives.min() >= of_positives.max():
        return None, intercept
    scale = float(np.abs(centred).max())
    _, slope = _fit([ones, centred / scale], gap * ones, positives, negatives)
    return float(slope / scale), intercept


def _pooled(ranking: Ranking) -> tuple[Floats, Floats, Floats]:
    """Log-odds, and the share of all rows that are positive and negative at each."""
    edges = np.arange(len(ranking.scores) + 1)
    if len(ranking.scores) > _MOST_SCORES:
        highest, lowest = _log_odds(ranking.scores[[0, -1]])
        steps = np.linspace(highest, lowest, max(_FEWEST_STEPS, int((highest - lowest) / _STEP)))
        edges = np.unique(np.append(ranking.reaching(expit(steps)), edges[[0, -1]]))
    first, last = ranking.scores[edges[:-1]], ranking.scores[edges[1:] - 1]
    total = ranking.positives + ranking.negatives
    shares = (np.diff(running[edges]) / total for running in (ranking.tp, ranking.fp))
    return (_log_odds(first) + _log_odds(last)) / 2, next(shares), next(shares)


def _log_odds(probabilities: Floats) -> Floats:
    return logit(probabilities.clip(_EPSILON, 1 - _EPSILON))


def _fit(terms: list[Floats], offset: Floats, positives: Floats, negatives: Floats) -> Floats:
    """Newton's method, which halves a step until it no longer overshoots by much."""
    design, rows = np.array(terms), positives + negatives
    ridge = _EPSILON * rows.min(where=rows > 0, initial=1) * np.eye(len(terms))

    def derivatives(coefficients: Floats) -> tuple[Floats, Floats]:
        log_odds = offset + np.einsum("ir,i->r", design, coefficients)
        fitted = 1 / (1 + np.exp(-log_odds.clip(min=-700)))
        expected = rows * fitted
        information = np.einsum("ir,jr->ij", design * (expected * (1 - fitted)), design)
        return np.einsum("ir,r->i", design, positives - expected), information

    coefficients = np.zeros(len(terms))
    gradient, information = derivatives(coefficients)
    for _ in range(_MOST_ITERATIONS):
        step = np.linalg.lstsq(information + ridge, gradient)[0]
        before = gradient
        while np.abs(step).max() > _SETTLED:
            gradient, information = derivatives(coefficients + step)
            if gradient @ step >= -(before @ step) / 4:
                break
            step = step / 2
        else:
            return coefficients + step
        coefficients = coefficients + step
    return coefficients
