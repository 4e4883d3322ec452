"""Regularized discriminant analysis."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from models.class_options import Priors
from models.family import Cost, Fitted, Sample, Shape
from models.gaussian.discriminant import tuning
from models.gaussian.discriminant.groups import class_covariances, form_groups, measure
from models.gaussian.discriminant.scorers import Gaussians, QuadraticScorer
from models.gaussian.discriminant.summary import summarize
from models.gaussian.fitting import Discriminant
from models.linear.preparation import ExtremeValues, Missing

Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(kw_only=True, repr=False, eq=False)
class RDA(Discriminant):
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
    missing: Missing = "indicator"
    extreme_values: ExtremeValues = "cap"

    def cost(self, shape: Shape) -> Cost:
        return tuning.cost(shape, *self._grid())

    def _fit(self, sample: Sample, seed: int) -> Fitted:
        measured = measure(sample, self.priors)
        groups = form_groups(measured, measured.varying)
        choice = tuning.choose(groups, *self._grid(), seed)
        covariances = class_covariances(groups, choice.blend, choice.gamma)
        return Fitted(
            QuadraticScorer(Gaussians.of(groups, covariances.matrices)),
            lambda: choice.describe() | summarize(groups, covariances.matrices, seed),
            [*groups.notices, *covariances.notices()],
        )

    def _grid(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return (
            tuning.LAMBDAS if self.lambda_ is None else (self.lambda_,),
            tuning.GAMMAS if self.gamma is None else (self.gamma,),
        )
