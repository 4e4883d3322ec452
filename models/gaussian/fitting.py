"""The steps around the fit of every family that models each class's distribution."""

from abc import abstractmethod
from collections.abc import Callable

from models.class_options import Priors
from models.family import Context, Family, Fitted, Sample
from models.gaussian.gaps import with_gap_terms
from models.gaussian.variances import in_rows
from models.linear.preparation import ExtremeValues, Missing, Prepared, prepare


def fit_prepared(
    fit: Callable[[Sample], Fitted],
    prepared: Prepared,
    priors: Priors,
    *,
    flag_gaps: bool,
    skips_gaps: bool = False,
) -> Fitted:
    """`fit` the capped rows, then add terms for gaps. It fills them, unless it `skips_gaps`."""
    cleaning, sample = prepared.cleaned([])
    sample = in_rows(sample)
    patterns = prepared.gap_patterns(with_categories=skips_gaps) if flag_gaps else {}
    fitted, flags = with_gap_terms(fit(sample), prepared, sample, priors, patterns)
    return prepared.finish(fitted, cleaning, flags, fills=not skips_gaps)


class Discriminant(Family):
    """LDA, QDA and RDA. Each declares these options again, where it wants them listed."""

    priors: Priors
    missing: Missing
    extreme_values: ExtremeValues

    def learn(self, sample: Sample, context: Context) -> Fitted:
        return fit_prepared(
            lambda rows: self._fit(rows, context.seed),
            prepare(sample, self.missing, self.extreme_values),
            self.priors,
            flag_gaps=self.missing == "indicator",
        )

    @abstractmethod
    def _fit(self, sample: Sample, seed: int) -> Fitted: ...
