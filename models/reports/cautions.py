"""What a reader of a report must be told about its figures."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import chdtrc

from models.core.arrays import Floats
from models.core.notice import Notice

#: Calibration is bad from this mean gap, or from this share of a rare class's frequency.
CALIBRATION_GAP = 0.05
CALIBRATION_GAP_OF_RARE_CLASS = 0.25
CALIBRATION_SIGNIFICANCE = 0.001
#: A threshold all but ignores a class if it finds a smaller share of its rows.
FEW_FOUND = 0.2
#: With fewer groups, intervals say little.
FEWEST_GROUPS = 10

_ROUNDING = 1e-9
#: Each figure that the baseline has: its name for people, and 1 if higher is better.
_AGAINST_BASELINE = {
    "accuracy": ("accuracy", 1),
    "log_loss": ("log loss", -1),
    "brier": ("Brier score", -1),
    "rmse": ("RMSE", -1),
    "mae": ("mean absolute error", -1),
}

NOT_EVALUATED = Notice(
    "not_evaluated",
    "No held-out rows were scored, so nothing is known of how well this model does. "
    "Train with another `evaluation.method`, or score a labelled dataset with POST /evaluations.",
)
NOT_PROBABILITIES = Notice(
    "not_probabilities",
    "The scores are not all between 0 and 1, so log loss, the Brier score and calibration are "
    "undefined. Give the candidate a `threshold` on its own scale for rates that mean something.",
)


def about_classes(
    report: dict[str, Any], effective_rows: float, lone_classes: Sequence[int]
) -> Iterator[Notice]:
    matrix, classes = np.array(report["confusion"]), np.array(report["classes"], object)
    if absent := classes[matrix.sum(axis=1) == 0].tolist():
        yield _undefined(
            f"No evaluated row is of the class {_listed(absent)}, so figures that need such rows "
            "are null, and averages over classes leave it out."
        )
    is_measured = ~np.isin(np.arange(len(classes)), lone_classes)
    if uncalled := classes[is_measured & (matrix.sum(axis=0) == 0)].tolist():
        yield _undefined(
            f"No row was predicted as {_listed(uncalled)}, so the share of such predictions that "
            "are right is null."
        )
    yield from _about_auc(report["metrics"]["auc"], report["metrics"]["auc_ci"], report["method"])
    yield from _about_baseline(report["metrics"], report["baseline"])
    if len(classes) == 2 and not lone_classes:
        yield from _about_threshold(matrix, report["classes"])
    if report["calibration"] is None:
        yield NOT_PROBABILITIES
    else:
        rarest = matrix.sum(axis=1).min() / matrix.sum() if len(classes) == 2 else 1.0
        yield from _about_calibration(report["calibration"], rarest, effective_rows)


def about_pooled_periods(pooled: float | None) -> Iterator[Notice]:
    if pooled is not None:
        yield Notice(
            "auc_within_periods",
            "The AUC compares only rows of the same period. The curves pool all periods, and "
            f"flatter: their AUC of {pooled:.3f} gains from class shares that moved over time.",
        )


def about_groups(worth: float | None) -> Iterator[Notice]:
    if worth is not None and worth < FEWEST_GROUPS - 0.5:
        yield Notice(
            "few_groups",
            f"The rows are worth only {worth:.2g} independent groups, so the intervals are wide: "
            "they are about a new group. For each group's own figures, name its column in `by`.",
        )


def about_regression(metrics: dict[str, Any], baseline: dict[str, Any]) -> Iterator[Notice]:
    yield from _about_baseline(metrics, baseline)
    if metrics["r2"] is None:
        yield _undefined("The evaluated rows' target does not vary, so R² is null.")
    elif metrics["r2"] <= 0:
        yield Notice(
            "no_better_than_guessing",
            f"R² is {metrics['r2']:.3g}: always guessing the mean does at least as well.",
        )


def _about_baseline(metrics: dict[str, Any], baseline: dict[str, Any]) -> Iterator[Notice]:
    worse = {
        name: f"its {words} is {metrics[name]:.4g}, against {baseline[name]:.4g}"
        for name, (words, sign) in _AGAINST_BASELINE.items()
        if metrics.get(name) is not None and baseline.get(name) is not None
        if sign * (baseline[name] - metrics[name]) > _ROUNDING * baseline[name] + _ROUNDING**2
    }
    if not worse:
        return
    guess = repr(baseline["label"]) if "label" in baseline else "the mean"
    advice = "Try another algorithm, or other features."
    if worse.keys() == {"accuracy"}:
        advice = "That can be the price of finding a rarer class. If not, change the threshold."
    elif "label" in baseline:
        advice = "Its probabilities mislead. Train with `calibration`, or another algorithm."
    yield Notice(
        "worse_than_baseline",
        f"This does worse than the `baseline` of always guessing {guess}: "
        f"{'; '.join(worse.values())}. {advice}",
    )


def _about_threshold(matrix: Floats, classes: list[str]) -> Iterator[Notice]:
    for label, found, rows in zip(classes, np.diag(matrix), matrix.sum(axis=1), strict=True):
        if found < FEW_FOUND * rows:
            yield Notice(
                "few_cases_found",
                f"At this threshold, {found / rows:.0%} of the rows of {label!r} are found. Give "
                "another `threshold`, or let a rule choose it: `youden`, `f1`, `cost` or "
                '`min_sensitivity`, as in {"rule": "youden"}.',
            )


def _about_auc(auc: float | None, interval: list[float] | None, method: str) -> Iterator[Notice]:
    if auc is None:
        return
    low, high = interval or (auc, auc)
    if interval is None:
        yield _undefined("A class has only one independent row, so the AUC has no interval.")
    elif high - low < 1e-12 and auc > 0.5:
        yield Notice(
            "interval_collapsed",
            "These rows give no estimate of how the AUC varies, as when every one is ranked "
            "correctly. Its interval has no width, but new rows can still do worse.",
        )
    span = f" (95% interval {low:.3f} to {high:.3f})" if interval else ""
    if interval and high < 0.5 and method == "dataset":
        yield Notice(
            "scores_reversed",
            f"The AUC is {auc:.3f}{span}, so the scores look reversed: positive rows score lower. "
            'For a column where higher is safer, give its candidate `"reverse": true`, which '
            f"scores {1 - auc:.3f}. Otherwise, check `positive_class` and the labels.",
        )
    elif low <= 0.5:
        yield Notice(
            "no_better_than_guessing",
            f"The AUC is {auc:.3f}{span}, and guessing scores 0.5. "
            "These rows do not show that the scores tell the classes apart.",
        )


def _about_calibration(curve: dict[str, Any], rarest: float, rows: float) -> Iterator[Notice]:
    """Warn of a gap that both matters and is beyond chance, by a chi-squared test over the bins."""
    if curve["error"] < min(CALIBRATION_GAP, CALIBRATION_GAP_OF_RARE_CLASS * rarest):
        return
    predicted, observed = np.array(curve["predicted"]), np.array(curve["observed"])
    middle = (predicted + observed) / 2
    variance = np.maximum(middle * (1 - middle), 1e-12) / (rows * np.array(curve["share"]))
    statistic = (np.square(predicted - observed) / variance).sum()
    if chdtrc(len(middle), statistic) < CALIBRATION_SIGNIFICANCE:
        yield Notice(
            "poorly_calibrated",
            f"The probabilities are off from the observed shares by {curve['error']:.2g} on "
            "average. Use them only to rank rows, or train with `calibration`. Class weights and "
            "priors shift them on purpose.",
        )


def _undefined(message: str) -> Notice:
    return Notice("undefined_metric", message)


def _listed(labels: Sequence[str]) -> str:
    more = f" and {len(labels) - 5} more" if len(labels) > 5 else ""
    return ", ".join(map(repr, labels[:5])) + more
