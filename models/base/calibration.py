"""Maps a model's probabilities to ones that match how often the classes occur."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.isotonic import IsotonicRegression

from models.base.scorer import Explanation, Scorer
from models.core.arrays import Floats, Integers
from models.core.stored import Stored, require
from models.data.table import Features

Curve = Literal["sigmoid", "isotonic"]
Calibration = Literal["auto", "none", "sigmoid", "isotonic"]

_TINY = 1e-300
#: Noise must not be able to turn a model's ranking upside down.
_LEAST_SLOPE = 1e-3


class Calibrator(Stored, ABC):
    #: Whether different probabilities can be mapped to the same one.
    has_flats: ClassVar[bool] = False

    @abstractmethod
    def apply(self, probabilities: Floats) -> Floats: ...

    @abstractmethod
    def describe(self) -> dict[str, Any]: ...

    @abstractmethod
    def suits(self, outputs: int) -> bool: ...


@dataclass(frozen=True, eq=False)
class Sigmoid(Calibrator, tag="sigmoid_calibrator"):
    """softmax(slope * log(p + floor) + offsets). For two classes, Platt's curve on the log-odds."""

    slope: float
    offsets: Floats
    floor: float

    @classmethod
    def learn(cls, probabilities: Floats, targets: Floats, weights: Floats) -> Self:
        # A forest's exact zeros would otherwise outweigh every other row.
        floor = float(np.clip(probabilities[probabilities > 0].min() / 2, _TINY, 1e-4))
        # Classes run down the first axis, along which NumPy reduces far faster.
        logs = np.log(np.ascontiguousarray(probabilities.T) + floor)
        logs -= logs.mean(axis=0)
        spread = max(float(logs.std()), 1e-6)
        logs /= spread
        shares = weights / weights.sum()
        wanted = np.ascontiguousarray(targets.T) * shares

        def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
            scores = parameters[0] * logs + parameters[1:, None]
            scores -= scores.max(axis=0)
            odds = np.exp(scores)
            totals = odds.sum(axis=0)
            residuals = odds * (shares / totals) - wanted
            loss = np.log(totals) @ shares - np.vdot(wanted, scores)
            return float(loss), np.append(np.vdot(residuals, logs), residuals.sum(axis=1))

        start = np.append(1.0, np.zeros(len(logs)))
        bounds = [(_LEAST_SLOPE, None), *[(None, None)] * len(logs)]
        precision = {"gtol": 1e-8, "ftol": 1e-12}
        found = minimize(loss_and_gradient, start, jac=True, bounds=bounds, options=precision).x
        return cls(float(found[0]) / spread, found[1:], floor)

    def apply(self, probabilities: Floats) -> Floats:
        scores = self.slope * np.log(probabilities + self.floor) + self.offsets
        return _normalized(np.exp(scores - scores.max(axis=1, keepdims=True)))

    def describe(self) -> dict[str, Any]:
        return {"method": "sigmoid", "slope": self.slope, "offsets": self.offsets.tolist()}

    def suits(self, outputs: int) -> bool:
        return self.offsets.shape == (outputs,)


@dataclass(frozen=True, eq=False)
class Isotonic(Calibrator, tag="isotonic_calibrator"):
    """For each class, a rising line through (`knots`, `heights`). Rows then sum to 1 again."""

    has_flats = True

    knots: tuple[Floats, ...]
    heights: tuple[Floats, ...]

    @classmethod
    def learn(cls, probabilities: Floats, targets: Floats, weights: Floats) -> Self:
        lines = [
            IsotonicRegression().fit(given, wanted, weights)
            for given, wanted in zip(probabilities.T, targets.T, strict=True)
        ]
        knots = tuple(line.X_thresholds_ for line in lines)
        return cls(knots, tuple(line.y_thresholds_ for line in lines))

    def apply(self, probabilities: Floats) -> Floats:
        lines = zip(probabilities.T, self.knots, self.heights, strict=True)
        return _normalized(np.column_stack([np.interp(*line) for line in lines]))

    def describe(self) -> dict[str, Any]:
        return {"method": "isotonic", "knots": max(map(len, self.knots))}

    def suits(self, outputs: int) -> bool:
        lengths = list(map(len, self.knots))
        return len(lengths) == outputs and all(lengths) and lengths == list(map(len, self.heights))


@dataclass(frozen=True, eq=False)
class Bounded(Calibrator, tag="bounded_calibrator"):
    """Raises any probability below `floor` to it. The likeliest class gives up the difference."""

    has_flats = True

    floor: float

    def apply(self, probabilities: Floats) -> Floats:
        if probabilities.shape[1] == 2:
            return np.minimum(np.maximum(probabilities, self.floor), 1 - self.floor)
        raised = np.maximum(probabilities, self.floor)
        raised[np.arange(len(raised)), raised.argmax(axis=1)] -= (raised - probabilities).sum(
            axis=1
        )
        return raised

    def describe(self) -> dict[str, Any]:
        return {"method": "bounded", "floor": self.floor}

    def suits(self, outputs: int) -> bool:
        return 0 < self.floor * outputs < 1


def learn_calibrator(
    curve: Curve, probabilities: Floats, actual: Integers, weights: Floats | None
) -> Calibrator:
    """Learn from predictions for rows that the model did not see.

    As in Platt's method, a class of n rows aims at (n + 1) / (n + 2) rather than at 1, so that
    no calibrated probability is 0 or 1. With weights, n counts rows of the lightest class: one
    heavy row's worth of doubt could outweigh that whole class.
    """
    classes = probabilities.shape[1]
    weights = np.ones(len(actual)) if weights is None else weights
    sizes = np.bincount(actual)
    if (sizes == 1).any() and np.count_nonzero(sizes > 1) > 1:
        # The fit that scored a class's only row did not know the class, unlike the served one.
        known = sizes[actual] > 1
        probabilities, actual, weights = probabilities[known], actual[known], weights[known]
    totals = np.bincount(actual, weights)[actual]
    lightest = (totals / np.bincount(actual)[actual]).min(where=totals > 0, initial=np.inf)
    doubt = 1 / (totals / lightest + 2)
    targets = np.repeat(doubt[:, None] / (classes - 1), classes, axis=1)
    targets[np.arange(len(actual)), actual] = 1 - doubt
    learn = Sigmoid.learn if curve == "sigmoid" else Isotonic.learn
    return learn(probabilities, targets, weights)


@dataclass(frozen=True, eq=False)
class CalibratedScorer(Scorer, tag="calibrated"):
    inner: Scorer
    calibrator: Calibrator

    def predict(self, features: Features) -> Floats:
        return self.calibrator.apply(self.inner.predict(features))

    def explain(
        self, features: Features, explained: Integers, classes: tuple[str, ...]
    ) -> Explanation:
        """Calibrate the base too, and stretch the contributions to span the new distance.

        A curve with flats would shrink them to 0. It leaves them alone, and moves only the base.
        """
        plain = self.inner.explain(features, explained, classes)
        probabilities = self.inner.predict(features)
        is_explained = np.arange(len(classes)) == explained[:, None]

        def calibrated(given: Floats) -> Floats:
            mapped = self.calibrator.apply(given)
            own, rest = mapped[is_explained], (mapped * ~is_explained).sum(axis=1)
            return np.log(own + _TINY) - np.log(rest + _TINY) if in_log_odds else own

        in_log_odds = plain.scale == "log_odds"
        answer, distance = calibrated(probabilities), plain.contributions.sum(axis=1)
        if self.calibrator.has_flats:
            return replace(plain, base=answer - distance)
        base_share = (expit(plain.base) if in_log_odds else plain.base.clip(0, 1))[:, None]
        others = _normalized((probabilities + _TINY) * ~is_explained)
        base = calibrated(np.where(is_explained, base_share, others * (1 - base_share)))
        moved = np.abs(distance) > 1e-12
        stretch = np.divide(answer - base, distance, out=np.ones(len(base)), where=moved)
        contributions = plain.contributions * stretch[:, None]
        return replace(plain, base=np.where(moved, base, answer), contributions=contributions)

    def check(self, features: Features, outputs: int) -> None:
        require(self.calibrator.suits(outputs), "its calibration does not match its classes")
        self.inner.check(features, outputs)


def _normalized(shares: Floats) -> Floats:
    return shares / shares.sum(axis=1, keepdims=True)
