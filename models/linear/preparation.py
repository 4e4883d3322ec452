"""What a model of means and slopes does about gaps and extreme values, and what it says of it."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import Field

from models.core.arrays import Mask
from models.core.errors import BadInput
from models.core.notice import Notice
from models.family import Fitted, Sample
from models.linear.cleaning import CleanedScorer, Cleaning
from models.linear.extremes import Cap, survey
from models.linear.terms import gap_term, median_of_present

Missing = Annotated[
    Literal["indicator", "median", "drop"],
    Field(
        description="A missing number gets the median, and with `indicator` a term of its own "
        "too. `drop` leaves out the training rows that lack any number or category."
    ),
]
ExtremeValues = Annotated[
    Literal["cap", "keep"],
    Field(
        description="`cap` treats a value that dwarfs its column as the furthest ordinary one, in "
        "training and serving. Only columns in which training met such a value are capped."
    ),
]
F = TypeVar("F", bound=Fitted)


@dataclass(frozen=True, eq=False)
class Prepared:
    """`sample` has only the rows to fit. `gaps` marks the missing cells of columns, by position."""

    sample: Sample
    caps: list[Cap]
    gaps: dict[int, Mask]
    capping: bool
    dropped: int

    def cleaned(self, flagged: list[int]) -> tuple[Cleaning | None, Sample]:
        """The rows to fit with their caps, and with a flag for each of the `flagged` columns."""
        caps, features = self.caps if self.capping else [], self.sample.features
        if not caps and not flagged:
            return None, self.sample
        cleaning = Cleaning.of(features.columns, caps, flagged)
        return cleaning, replace(self.sample, features=cleaning.apply(features))

    def gap_patterns(self, *, with_categories: bool = False) -> dict[int, int]:
        """For each number with gaps, the first column that is missing in just the same rows."""
        columns, firsts = self.sample.features.columns, dict[bytes, int]()
        return {
            position: firsts.setdefault(np.packbits(gaps).tobytes(), position)
            for position, gaps in self.gaps.items()
            if (with_categories or columns[position].kind == "number") and not gaps.all()
        }

    def finish(
        self, fitted: F, cleaning: Cleaning | None, flags: dict[int, int], *, fills: bool = True
    ) -> F:
        """Have a fit to the cleaned rows read the user's, and tell what was done to them.

        `flags` are the patterns of gaps that got a term. The fit `fills` numbers, or skips cells.
        """

        def summarize() -> dict[str, Any]:
            missing = [self._describe_gap(position, flags, fills) for position in self.gaps]
            return fitted.summarize() | {
                "missing": [entry for entry in missing if entry],
                "extreme_values": [self._describe_cap(cap) for cap in self.caps],
            }

        return replace(
            fitted,
            scorer=fitted.scorer if cleaning is None else CleanedScorer(cleaning, fitted.scorer),
            summarize=summarize,
            notices=[*self._dropped_notice(), *map(self._cap_notice, self.caps), *fitted.notices],
        )

    def _describe_gap(
        self, position: int, flags: dict[int, int], fills: bool
    ) -> dict[str, Any] | None:
        columns, weights = self.sample.features.columns, self.sample.weights
        if fills and columns[position].kind != "number":
            return None
        cells = self.sample.features.values[:, position]
        fill = median_of_present(cells, weights) if fills else None
        return {
            "column": columns[position].name,
            "rows": int(self.gaps[position].sum()),
            "filled_with": fill,
            "term": gap_term(columns[flags[position]].name) if position in flags else None,
        }

    def _describe_cap(self, cap: Cap) -> dict[str, Any]:
        return {
            "column": self.sample.features.columns[cap.position].name,
            "rows": cap.rows,
            "furthest": cap.furthest,
            "low": cap.low if self.capping and np.isfinite(cap.low) else None,
            "high": cap.high if self.capping and np.isfinite(cap.high) else None,
        }

    def _cap_notice(self, cap: Cap) -> Notice:
        name = self.sample.features.columns[cap.position].name
        limits = " and ".join(f"{end:.15g}" for end in (cap.low, cap.high) if np.isfinite(end))
        outcome = (
            f"so it is capped at {limits}, in training and in serving"
            if self.capping
            else "and can hide the column's effect, since `extreme_values` is `keep`"
        )
        message = (
            f"`{name}` holds {cap.furthest:.15g}, which dwarfs its other values, {outcome}. If it "
            "stands for a missing value, upload the file again with it in `missing=`."
        )
        return Notice("extreme_values", message, name)

    def _dropped_notice(self) -> list[Notice]:
        message = f"Left out {self.dropped:,} rows with a missing cell, since `missing` is `drop`."
        return [Notice("incomplete_rows", message)] if self.dropped else []


def prepare(sample: Sample, missing: str, extreme_values: ExtremeValues) -> Prepared:
    """Leave out rows of no weight and any that `missing` drops, and survey the rest."""
    if sample.weights is not None and not sample.weights.all():
        sample = sample.take(np.flatnonzero(sample.weights))
        if not len(sample):
            detail = "Every weight is zero; some rows need a positive one."
            raise BadInput("invalid_weights", detail)
    given = len(sample)
    if missing == "drop":
        sample = _complete_rows(sample)
    caps, has_gaps = survey(sample.features)
    values = sample.features.values
    gaps = {p: np.isnan(values[:, p]) for p in np.flatnonzero(has_gaps).tolist()}
    return Prepared(sample, caps, gaps, extreme_values == "cap", given - len(sample))


def _complete_rows(sample: Sample) -> Sample:
    gaps = np.isnan(sample.features.values)
    complete = np.flatnonzero(~gaps.any(axis=1))
    if len(np.unique(sample.target[complete])) < min(2, len(np.unique(sample.target))):
        emptiest = sample.features.columns[gaps.sum(axis=0).argmax()].name
        raise BadInput(
            "too_few_rows",
            f"With `missing` set to `drop`, {len(complete):,} rows are left, of fewer than two "
            f"classes. Use `indicator`, or exclude `{emptiest}`, which has the most gaps.",
        )
    return sample if len(complete) == len(sample) else sample.take(complete)
