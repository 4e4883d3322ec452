"""Whether one model does better than another: on the same rows, or on rows of its own."""

from math import isfinite, sqrt
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from models.core.arrays import Floats
from models.reports.delong import difference_test, paired_test, place
from models.reports.held_out import HeldOut
from models.reports.intervals import Units


def compare(a: HeldOut, b: HeldOut, *, paired: bool) -> dict[str, Any]:
    """a's AUC minus b's by DeLong's test; for a regression, their mean squared errors by t."""
    if not a.classes:
        errors = [np.square(each.predictions[:, 0] - each.actual) for each in (a, b)]
        return _mean_test([errors[0] - errors[1]] if paired else [errors[0], -errors[1]])
    a, b = a.testable(), b.testable()
    first, second = (
        place(each.actual, each.predictions, each.positive) if len(each) else None
        for each in (a, b)
    )
    if paired or first is None or second is None:
        return paired_test(first, second, a.actual, Units())
    variance = Units().variance(first.placements, a.actual)
    variance += Units().variance(second.placements, b.actual)
    return difference_test(first.auc - second.auc, variance, Units())


def _mean_test(samples: list[Floats]) -> dict[str, Any]:
    """Whether the means of independent samples sum to 0: Student's test for one, else Welch's."""
    test = dict.fromkeys(("mse_difference", "mse_difference_ci", "p_value"))
    if min(map(len, samples)) < 2:
        return test
    mean = float(sum(sample.mean() for sample in samples))
    variances = np.array([sample.var(ddof=1) / len(sample) for sample in samples])
    if not isfinite(error := sqrt(variances.sum())):
        return test
    margin, p_value = 0.0, float(mean == 0)
    if error:
        freedom = 1 / ((variances / error**2) ** 2 / [len(each) - 1 for each in samples]).sum()
        margin = float(stdtrit(freedom, 0.975)) * error
        p_value = 2 * float(stdtr(freedom, -abs(mean) / error))
    interval = [mean - margin, mean + margin]
    return {"mse_difference": mean, "mse_difference_ci": interval, "p_value": p_value}
