"""Naive Bayes."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from models.class_options import Priors, class_priors
from models.family import Context, Cost, Family, Fitted, Sample, Shape
from models.gaussian.bayes.counts import Tables
from models.gaussian.bayes.normals import fit_normals
from models.gaussian.bayes.scorer import BayesScorer, binarize
from models.gaussian.bayes.spikes import Spikes
from models.gaussian.bayes.summary import summarize
from models.gaussian.fitting import fit_prepared
from models.linear.preparation import ExtremeValues, prepare


@dataclass(kw_only=True, repr=False, eq=False)
class NaiveBayes(Family):
    """Naive Bayes: each column by its own type, independent within a class, as in `e1071`."""

    name = "naive_bayes"
    complexity = 25

    priors: Priors = None
    laplace: Annotated[
        float, Field(ge=0, le=1e9, description="Added to every count of a level or a word.")
    ] = 1
    numbers: Annotated[
        Literal["gaussian", "multinomial", "bernoulli"],
        Field(description="Read numbers as normal, as counts, or as above zero or not."),
    ] = "gaussian"
    text: Annotated[
        Literal["multinomial", "bernoulli"],
        Field(description="Count each word, or note only whether it is there."),
    ] = "multinomial"
    missing: Annotated[
        Literal["indicator", "skip", "drop"],
        Field(
            description="A missing cell is skipped, and with `indicator` gets a term of its own if "
            "that tells the classes apart. `drop` leaves out the training rows that have one."
        ),
    ] = "indicator"
    extreme_values: ExtremeValues = "cap"

    def learn(self, sample: Sample, context: Context) -> Fitted:
        prepared = prepare(sample, self.missing, self.extreme_values)
        if self.numbers == "bernoulli":
            # A value's size counts for nothing, so none is extreme.
            prepared = replace(prepared, caps=[])
        flag_gaps = self.missing == "indicator"
        return fit_prepared(self._fit, prepared, self.priors, flag_gaps=flag_gaps, skips_gaps=True)

    def cost(self, shape: Shape) -> Cost:
        cells = shape.rows * shape.columns
        copies = 0 if self.numbers == "gaussian" else 16 * cells
        tables = 64 * shape.outputs * shape.terms
        return Cost(seconds=1e-3 + 5e-9 * cells, memory=32 * shape.rows + copies + tables)

    def reads_text(self) -> bool:
        return True

    def _fit(self, sample: Sample) -> Fitted:
        binary_numbers, binary_words = self.numbers == "bernoulli", self.text == "bernoulli"
        numbers = np.flatnonzero([column.kind == "number" for column in sample.features.columns])
        names, none = sample.features.names, numbers[:0]
        spikes = Spikes.find(sample, numbers) if self.numbers == "gaussian" else None
        if spikes is not None:
            sample = replace(sample, features=spikes.apply(sample.features))
            numbers = np.setdiff1d(numbers, spikes.positions)
        sample = replace(sample, features=binarize(sample.features, binary_numbers, binary_words))
        priors = class_priors(self.priors, sample)
        with np.errstate(divide="ignore"):
            log_priors = np.log(priors)

        normals, notices = fit_normals(sample, numbers if self.numbers == "gaussian" else none)
        amounts = numbers if self.numbers == "multinomial" else none
        tables = Tables.count(sample, amounts, binary_words=binary_words)
        counts, empty_texts = tables.scorer(sample, log_priors, self.laplace)

        def describe() -> dict[str, Any]:
            summary = summarize(sample, priors, normals, tables, self.laplace)
            if binary_numbers:
                summary["distributions"] |= {names[position]: "bernoulli" for position in numbers}
            return summary

        scorer = BayesScorer(
            log_priors, counts, normals, empty_texts, binary_numbers, binary_words, spikes
        )
        return Fitted(scorer, describe, notices)
