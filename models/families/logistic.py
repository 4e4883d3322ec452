"""Logistic regression, for two classes or more."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from models.class_options import ClassWeight, Priors, class_priors, weigh_classes
from models.core.errors import BadInput
from models.core.labels import label_of
from models.family import Context, Cost, Family, Fitted, Sample, Shape
from models.linear.estimate import Estimate, estimate_penalized, estimate_plain
from models.linear.extremes import check_extremes
from models.linear.hessian import MAX_EXACT
from models.linear.notices import notices_of
from models.linear.regression import LogisticFit, Regression
from models.linear.strength import WEAKEST
from models.linear.summary import summarize


@dataclass(kw_only=True, repr=False, eq=False)
class Logistic(Family):
    """Logistic regression by maximum likelihood, as R's `glm` and `nnet::multinom` fit it."""

    name: ClassVar[str] = "logistic"
    complexity: ClassVar[int] = 10
    starts_warm: ClassVar[bool] = True
    scores_linearly: ClassVar[bool] = True

    penalty: Annotated[
        Literal["auto", "none", "l2", "l1"],
        Field(
            description="`l2` is ridge and `l1` is lasso. `auto` adds a ridge only to terms for "
            "which maximum likelihood has no answer."
        ),
    ] = "auto"
    strength: Annotated[
        float | None,
        Field(
            ge=1e-12,
            le=1e12,
            description="The penalty's weight against the log-likelihood of all rows, with "
            "numbers standardized. Default for `l2` and `l1`: chosen by cross-validation.",
        ),
    ] = None
    baseline: Annotated[
        str | int | float | bool | None,
        Field(description="The class that odds are against. Default: the negative, or the first."),
    ] = None
    class_weight: ClassWeight = None
    priors: Priors = None

    def learn(self, sample: Sample, context: Context) -> Fitted:
        if self.penalty == "none" and self.strength is not None:
            raise BadInput(
                "invalid_option",
                "`strength` has no effect when `penalty` is `none`. Leave it out, or set "
                "`penalty` to `l2` or `l1`.",
            )
        sample = replace(sample, weights=weigh_classes(self.class_weight, sample))
        if sample.weights is not None and not sample.weights.all():
            sample = sample.take(np.flatnonzero(sample.weights))
        centred = self.penalty == "l1" or bool(sample.features.texts)
        regression = Regression.on(
            sample, self._baseline(sample), centred=centred, threads=context.threads
        )
        if len(regression.order) == 1:
            certain = regression.scorer(np.zeros((1, regression.likelihood.design.width)))
            return Fitted(certain, lambda: {"coefficients": []})
        # A fold starts from the fit to all rows, which has passed this check.
        extremes = [] if context.start else check_extremes(sample.features, regression.terms)
        estimate = self._estimate(regression, context)
        coefficients = estimate.solution.coefficients.copy()
        if self.priors is not None:
            order = regression.order
            shifts = np.log(class_priors(self.priors, sample)[order] / sample.class_totals()[order])
            coefficients[:, 0] += (shifts - shifts[0])[-len(coefficients) :]
        return LogisticFit(
            regression.scorer(coefficients),
            partial(summarize, regression, estimate, coefficients, self.penalty),
            [*extremes, *notices_of(regression, estimate, self.penalty)],
            estimate=estimate,
        )

    def cost(self, shape: Shape) -> Cost:
        equations = shape.outputs if shape.outputs > 2 else 1
        size, entries = equations * (shape.terms + 1), equations * (shape.columns + 1)
        one_pass = shape.rows * (1e-9 * shape.columns + 1e-8 * equations + 1e-10 * entries)
        seconds, memory = 200 * one_pass, 400.0 * size
        if size <= MAX_EXACT:
            seconds = 10 * one_pass + 4 * (3e-11 * shape.rows * entries**2 + 2e-11 * size**3)
            memory = 48.0 * size**2
        tuned = self.penalty in ("l1", "l2") and self.strength is None
        # Plain numbers are used where they lie, unless they have gaps or are far from zero.
        copies = (3 if shape.terms > shape.columns else 0) + (6 if tuned else 0)
        memory += 8.0 * shape.rows * (copies * shape.columns + 4 * equations + 2)
        return Cost((seconds + 0.002) * (25 if tuned else 1), memory)

    def reads_text(self) -> bool:
        return True

    def _estimate(self, regression: Regression, context: Context) -> Estimate:
        likelihood, guess = regression.likelihood, regression.guess(context.start)
        if self.strength and self.strength < WEAKEST * likelihood.total / len(likelihood.target):
            # The loss may be too flat to erase the start, which knows the held-out labels.
            guess = None
        if self.penalty == "auto" or self.penalty == "none":
            return estimate_plain(likelihood, regression.terms, self.penalty, self.strength, guess)
        groups = regression.sample.groups
        return estimate_penalized(
            likelihood, self.penalty, self.strength, groups, context.seed, guess
        )

    def _baseline(self, sample: Sample) -> int:
        if self.baseline is None:
            return 0 if sample.positive is None else 1 - sample.positive
        label = label_of(self.baseline)
        if label not in sample.classes:
            raise BadInput(
                "unknown_class",
                f"`baseline` is {label!r}, but the classes are {list(sample.classes)}.",
            )
        return sample.classes.index(label)
