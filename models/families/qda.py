"""Quadratic discriminant analysis."""

from dataclasses import dataclass

from models.class_options import Priors
from models.family import Cost, Fitted, Sample, Shape
from models.gaussian.discriminant import tuning
from models.gaussian.discriminant.cost import moments_cost
from models.gaussian.discriminant.groups import class_covariances, form_groups, measure
from models.gaussian.discriminant.scorers import Gaussians, QuadraticScorer
from models.gaussian.discriminant.summary import summarize
from models.gaussian.fitting import Discriminant
from models.linear.preparation import ExtremeValues, Missing

#: Fewer rows cannot tell the ways of shrinking a singular covariance apart.
FEWEST_TUNED_ROWS = 50


@dataclass(kw_only=True, repr=False, eq=False)
class QDA(Discriminant):
    """Quadratic discriminant analysis: a covariance for each class, as `MASS::qda`."""

    name = "qda"
    complexity = 30

    priors: Priors = None
    missing: Missing = "indicator"
    extreme_values: ExtremeValues = "cap"

    def cost(self, shape: Shape) -> Cost:
        if shape.terms > shape.columns or shape.terms * shape.outputs >= shape.rows:
            return tuning.cost(shape, tuning.LAMBDAS, tuning.GAMMAS)
        return moments_cost(shape, covariances=shape.outputs)

    def _fit(self, sample: Sample, seed: int) -> Fitted:
        measured = measure(sample, self.priors)
        groups = form_groups(measured, measured.varying)
        covariances = class_covariances(groups, blend=0, gamma=0)
        chosen, notices = {}, covariances.notices()
        if covariances.borrowed and groups.moments.sizes.sum() >= FEWEST_TUNED_ROWS:
            choice = tuning.choose(groups, tuning.LAMBDAS, tuning.GAMMAS, seed)
            notices = covariances.notices(
                f"So it was shrunk as by `rda`, with the `lambda` ({choice.blend:g}) and `gamma` "
                f"({choice.gamma:g}) that held-out rows favour"
            )
            chosen = choice.describe()
            covariances = class_covariances(groups, choice.blend, choice.gamma)
        return Fitted(
            QuadraticScorer(Gaussians.of(groups, covariances.matrices)),
            lambda: chosen | summarize(groups, covariances.matrices, seed),
            [*groups.notices, *notices],
        )
