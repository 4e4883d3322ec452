"""Regularized discriminant analysis."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from models.class_options import Priors
from models.family import Context, Cost, Family, Fitted, Sample, Shape
from models.gaussian.discriminant import tuning
from models.gaussian.discriminant.cost import moments_cost
from models.gaussian.discriminant.groups import class_covariances, form_groups, measure
from models.gaussian.discriminant.scorers import Gaussians, QuadraticScorer
from models.gaussian.discriminant.summary import summarize

Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(kw_only=True, repr=False, eq=False)
class RDA(Family):
    """Regularized discriminant analysis: between QDA and LDA, and shrunk towards a sphere."""

    name = "rda"
    complexity = 35

    priors: Priors = None
    lambda_: Annotated[
        Share | None,
        Field(
            description="The pooled covariance's share in each class's: 0 is QDA and 1 is LDA. "
            "Default: chosen by cross-validation."
        ),
    ] = None
    gamma: Annotated[
        Share | None,
        Field(
            description="How far to shrink towards a sphere, with columns scaled to unit pooled "
            "variance. Default: chosen by cross-validation."
        ),
    ] = None

    def learn(self, sample: Sample, context: Context) -> Fitted:
        measured = measure(sample, self.priors)
        groups = form_groups(measured, measured.varying)
        choice = tuning.choose(groups, *self._grid(), context.seed)
        covariances, notices = class_covariances(groups, choice.blend, choice.gamma)

        def tables() -> dict[str, Any]:
            chosen = {"lambda": choice.blend, "gamma": choice.gamma, "tuning": choice.trials}
            return chosen | summarize(groups, covariances, context.seed)

        scorer = QuadraticScorer(Gaussians.of(groups, covariances))
        return Fitted(scorer, tables, [*groups.notices, *notices])

    def cost(self, shape: Shape) -> Cost:
        lambdas, gammas = self._grid()
        trials = 0 if len(lambdas) == len(gammas) == 1 else tuning.FOLDS * len(lambdas)
        fit = moments_cost(shape, covariances=shape.outputs, factorizations=1 + 2 * trials)
        held_out = min(shape.rows, tuning.HELD_OUT_ROWS) if trials else 0
        return Cost(fit.seconds, fit.memory + 40 * held_out * (shape.terms + shape.outputs))

    def _grid(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return (
            tuning.LAMBDAS if self.lambda_ is None else (self.lambda_,),
            tuning.GAMMAS if self.gamma is None else (self.gamma,),
        )
