"""Quadratic discriminant analysis."""

from dataclasses import dataclass

from models.class_options import Priors
from models.family import Context, Cost, Family, Fitted, Sample, Shape
from models.gaussian.discriminant.cost import moments_cost
from models.gaussian.discriminant.groups import class_covariances, form_groups, measure
from models.gaussian.discriminant.scorers import Gaussians, QuadraticScorer
from models.gaussian.discriminant.summary import summarize


@dataclass(kw_only=True, repr=False, eq=False)
class QDA(Family):
    """Quadratic discriminant analysis: a covariance for each class, as `MASS::qda`."""

    name = "qda"
    complexity = 30

    priors: Priors = None

    def learn(self, sample: Sample, context: Context) -> Fitted:
        measured = measure(sample, self.priors)
        groups = form_groups(measured, measured.varying)
        covariances, notices = class_covariances(groups, blend=0, gamma=0)
        return Fitted(
            QuadraticScorer(Gaussians.of(groups, covariances)),
            lambda: summarize(groups, covariances, context.seed),
            [*groups.notices, *notices],
        )

    def cost(self, shape: Shape) -> Cost:
        return moments_cost(shape, covariances=shape.outputs)
