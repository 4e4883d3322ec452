"""Logistic regression, for two classes or more."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from models.class_options import ClassWeight, Priors, class_priors, weigh_classes
from models.core.errors import BadInput
from models.core.labels import label_of
from models.family import Context, Cost, Family, Fitted, Outline, Sample, Shape
from models.linear.dependence import Dependence
from models.linear.estimate import Estimate, estimate_penalized, estimate_plain
from models.linear.expansion import KNOT_QUANTILES
from models.linear.formula import Formula
from models.linear.formula_checks import MAX_PRODUCTS, check_formula
from models.linear.hessian import MAX_EXACT
from models.linear.notices import notices_of
from models.linear.preparation import ExtremeValues, Missing, prepare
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
    missing: Missing = "indicator"
    extreme_values: ExtremeValues = "cap"
    splines: Annotated[
        list[str] | None,
        Field(description="Number columns whose effect may bend, as restricted cubic splines."),
    ] = None
    interactions: Annotated[
        list[Annotated[list[str], Field(min_length=2, max_length=2)]] | None,
        Field(description="Pairs of columns in which each one's effect may depend on the other."),
    ] = None
    reference: Annotated[
        dict[str, str | int | float | bool] | None,
        Field(
            description="For a category, the level that its others are measured against. "
            "Default: its first in which every class occurs."
        ),
    ] = None

    def learn(self, sample: Sample, context: Context) -> Fitted:
        self._check_strength()
        prepared = prepare(sample, self.missing, self.extreme_values)
        formula = Formula.of(
            prepared,
            flag_gaps=self.missing == "indicator",
            splines=self.splines or (),
            interactions=self.interactions or (),
            reference=self._references(),
            avoid_one_sided=self.penalty in ("auto", "none"),
        )
        return prepared.finish(self._fit(formula, context), formula.cleaning, formula.flags)

    def cost(self, shape: Shape) -> Cost:
        # An interaction's factors are taken to have as many terms as the average column.
        products = len(self.interactions or ()) * (shape.terms // max(shape.columns, 1)) ** 2
        added = (len(KNOT_QUANTILES) - 2) * len(self.splines or ()) + min(products, MAX_PRODUCTS)
        shape = replace(shape, columns=shape.columns + added, terms=shape.terms + added)
        equations = shape.outputs if shape.outputs > 2 else 1
        size, entries = equations * (shape.terms + 1), equations * (shape.columns + 1)
        one_pass = shape.rows * (1e-9 * shape.columns + 1e-8 * equations + 1e-10 * entries)
        seconds, memory = 200 * one_pass, 400.0 * size
        if size <= MAX_EXACT:
            seconds = 10 * one_pass + 4 * (3e-11 * shape.rows * entries**2 + 2e-11 * size**3)
            memory = 48.0 * size**2
        tuned = self.penalty in ("l1", "l2") and self.strength is None
        # Plain numbers are used where they lie, unless they have gaps or are far from zero.
        copies = (3 if shape.terms > shape.columns or added else 0) + (6 if tuned else 0)
        memory += 8.0 * shape.rows * (copies * shape.columns + 4 * equations + 2)
        return Cost((seconds + 0.002) * (25 if tuned else 1), memory)

    def reads_text(self) -> bool:
        return True

    def with_exact_names(self, exact: Callable[[str], str]) -> Self:
        reference = self.reference and {exact(name): to for name, to in self.reference.items()}
        if len(reference or ()) < len(self.reference or ()):
            raise BadInput("invalid_option", "`reference` names a column twice.")
        return replace(
            self,
            splines=self.splines and [*map(exact, self.splines)],
            interactions=self.interactions and [[*map(exact, pair)] for pair in self.interactions],
            reference=reference,
        )

    def check_columns(self, features: Mapping[str, Outline]) -> None:
        self._check_strength()
        check_formula(features, self.splines or (), self.interactions or (), self._references())

    def _check_strength(self) -> None:
        if self.penalty == "none" and self.strength is not None:
            raise BadInput(
                "invalid_option",
                "`strength` has no effect when `penalty` is `none`. Leave it out, or set "
                "`penalty` to `l2` or `l1`.",
            )

    def _references(self) -> dict[str, str]:
        return {name: label_of(level) for name, level in (self.reference or {}).items()}

    def _fit(self, formula: Formula, context: Context) -> Fitted:
        sample = replace(formula.sample, weights=weigh_classes(self.class_weight, formula.sample))
        centred = self.penalty == "l1" or bool(sample.features.texts)
        regression = Regression.on(
            sample, formula.terms, self._baseline(sample), centred=centred, threads=context.threads
        )
        if len(regression.order) == 1:
            certain = regression.scorer(np.zeros((1, regression.likelihood.design.width)))
            return Fitted(formula.scorer(certain), lambda: {"coefficients": []})
        rows = formula.sample.row_weights().sum() if sample.counted else len(sample)
        estimate = self._estimate(regression, context, regression.likelihood.total / rows)
        coefficients = estimate.solution.coefficients.copy()
        if self.priors is not None:
            order = regression.order
            shifts = np.log(class_priors(self.priors, sample)[order] / sample.class_totals()[order])
            coefficients[:, 0] += (shifts - shifts[0])[-len(coefficients) :]

        def tables() -> dict[str, Any]:
            dependence = Dependence.of(formula.sample, reweighted=self.class_weight is not None)
            return summarize(formula, regression, estimate, coefficients, self.penalty, dependence)

        linear = regression.scorer(coefficients)
        return LogisticFit(
            formula.scorer(linear),
            tables,
            list(notices_of(formula, estimate, self.penalty)),
            linear=linear,
            terms=formula.terms,
            estimate=estimate,
        )

    def _estimate(self, regression: Regression, context: Context, row_weight: float) -> Estimate:
        likelihood, guess = regression.likelihood, regression.guess(context.start)
        if self.strength and self.strength < WEAKEST * likelihood.total / len(likelihood.target):
            # The loss may be too flat to erase the start, which knows the held-out labels.
            guess = None
        if self.penalty == "auto" or self.penalty == "none":
            return estimate_plain(
                likelihood, regression.terms, self.penalty, self.strength, guess, row_weight
            )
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
