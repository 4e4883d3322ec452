"""The steps around the fit of every family that models each class's distribution."""

from collections.abc import Callable

from models.class_options import Priors
from models.family import Fitted, Sample
from models.gaussian.gaps import with_gap_terms
from models.gaussian.variances import in_rows
from models.linear.preparation import Prepared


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
