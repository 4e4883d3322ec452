"""Linear discriminant analysis."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from models.class_options import Priors
from models.core.notice import Notice
from models.family import Cost, Fitted, Sample, Shape
from models.gaussian.discriminant.cost import moments_cost
from models.gaussian.discriminant.groups import form_groups, measure
from models.gaussian.discriminant.scorers import PooledScorer
from models.gaussian.discriminant.significance import describe_steps, design_effects
from models.gaussian.discriminant.stepwise import Criterion, select_terms
from models.gaussian.discriminant.summary import summarize
from models.gaussian.fitting import Discriminant
from models.linear.preparation import ExtremeValues, Missing

#: Only the summary needs each class's own scatter, so it is kept only up to this many numbers.
MAX_SCATTER_CELLS = 2_000_000
_FEW_TERMS = 10


@dataclass(kw_only=True, repr=False, eq=False)
class LDA(Discriminant):
    """Linear discriminant analysis: normal classes that share one covariance, as `MASS::lda`."""

    name = "lda"
    complexity = 20
    scores_linearly = True

    priors: Priors = None
    stepwise: Annotated[
        Criterion | None,
        Field(
            description="Enter terms one at a time: by the largest Mahalanobis distance between "
            "the two closest classes, or by the smallest Wilks' lambda."
        ),
    ] = None
    p_to_enter: Annotated[
        float, Field(gt=0, le=1, description="A term enters only if its p-value is below this.")
    ] = 0.05
    shrinkage: Annotated[
        Annotated[float, Field(ge=0, le=1)] | Literal["auto"] | None,
        Field(
            description="How far to shrink the covariance towards its diagonal; `auto` estimates "
            "it. Default: only if the covariance is singular."
        ),
    ] = None
    missing: Missing = "indicator"
    extreme_values: ExtremeValues = "cap"

    def cost(self, shape: Shape) -> Cost:
        if shape.terms > max(shape.rows, 1000) and not self.stepwise:
            cells = shape.rows * shape.terms
            return Cost(seconds=cells * (1e-6 + 1e-9 * shape.rows), memory=120 * cells)
        return moments_cost(shape, covariances=1, factorizations=5 if self.stepwise else 2)

    def _fit(self, sample: Sample, seed: int) -> Fitted:
        measured = measure(sample, self.priors, MAX_SCATTER_CELLS)
        candidates, steps = measured.varying, []
        if self.stepwise:
            effects = design_effects(measured)
            steps = select_terms(measured.moments, self.stepwise, self.p_to_enter, effects)
            candidates = np.array(sorted(step.term for step in steps), np.int64)
        groups = form_groups(measured, candidates, self.shrinkage)
        notices = list(groups.notices)
        if self.stepwise and not steps:
            notices.append(self._nothing_entered())
        terms, freedom = len(groups.used), groups.moments.freedom
        if self.shrinkage is None and not groups.shrinkage and terms > max(freedom / 2, _FEW_TERMS):
            notices.append(_many_terms(terms))

        def tables() -> dict[str, Any]:
            stepwise = {"steps": describe_steps(measured, steps)} if self.stepwise else {}
            return summarize(groups, None, seed) | stepwise

        return Fitted(PooledScorer.of(groups), tables, notices)

    def _nothing_entered(self) -> Notice:
        return Notice(
            "nothing_entered",
            f"No term has a p-value below `p_to_enter` ({self.p_to_enter:g}), so the model gives "
            "every row the priors. Raise `p_to_enter`, or leave out `stepwise`.",
        )


def _many_terms(terms: int) -> Notice:
    return Notice(
        "many_terms",
        f"There are few rows for {terms:,} terms, so their covariance is mostly noise. `lda` with "
        "`shrinkage` set to `auto` usually predicts far better.",
    )
