"""From the user's columns to those that a logistic regression is fitted on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from models.base.scorer import Scorer
from models.core.arrays import Integers
from models.data.table import Column
from models.family import Sample
from models.linear.cleaning import Cleaning
from models.linear.expansion import ExpandedScorer, Expansion
from models.linear.formula_checks import find_level
from models.linear.preparation import Prepared
from models.linear.scorer import LinearScorer
from models.linear.terms import Terms, level_slots, slot_count

#: Fewer missing cells cannot measure a term, which would only fit those rows and waste them.
FEWEST_GAPS = 5
_GLANCED_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Formula:
    """`sample` has the user's columns, then the `flags` of gaps, the bends and the products.

    `sources` gives the user's one or two columns for each of those. `unfound` are the references
    that were asked for, and are not levels.
    """

    sample: Sample
    terms: Terms
    sources: list[tuple[int, ...]]
    flags: dict[int, int]
    cleaning: Cleaning | None
    expansion: Expansion | None
    unfound: dict[str, str]

    @classmethod
    def of(
        cls,
        prepared: Prepared,
        *,
        flag_gaps: bool,
        splines: Sequence[str],
        interactions: Sequence[Sequence[str]],
        reference: Mapping[str, str],
        avoid_one_sided: bool,
    ) -> Self:
        """A first level that lacks a class gives way as the reference if `avoid_one_sided`."""
        columns = prepared.sample.features.columns
        positions = {column.name: position for position, column in enumerate(columns)}
        patterns = prepared.gap_patterns() if flag_gaps else {}
        flags = {p: first for p, first in patterns.items() if _enough_gaps(prepared, p)}
        flagged = sorted(set(flags.values()))
        cleaning, sample = prepared.cleaned(flagged)
        references = _sound_references(prepared.sample) if avoid_one_sided else {}
        # A fold may lack a level, and a member of an ensemble a column.
        unfound = {}
        for name in [name for name in reference if name in positions]:
            level = find_level(columns[positions[name]].levels, reference[name])
            if level is None:
                unfound[name] = reference[name]
            else:
                references[positions[name]] = level + 1
        terms = Terms.learn(sample.features, sample.weights, references)
        sources: list[tuple[int, ...]] = [*zip([*range(len(columns)), *flagged])]
        expansion = None
        if splines or interactions:
            bent = [positions[name] for name in splines if name in positions]
            pairs = [
                (positions[a], positions[b]) for a, b in interactions if {a, b} <= positions.keys()
            ]
            copies = sample.weights if sample.counted else None
            expansion = Expansion.learn(sample.features, terms, copies, bent, pairs)
            sample = replace(sample, features=expansion.apply(sample.features))
            terms = Terms.learn(sample.features, sample.weights, references)
            sources += expansion.sources
        return cls(sample, terms, sources, flags, cleaning, expansion, unfound)

    def scorer(self, linear: LinearScorer) -> Scorer:
        """What scores cleaned rows, given what scores the `terms`."""
        return linear if self.expansion is None else ExpandedScorer(self.expansion, linear)

    def owner(self, term: int) -> str:
        """The user's column of a term, or the two of an interaction as `a:b`."""
        return self._name(self.sources[self.terms.columns[term]])

    def terms_by_owner(self) -> dict[str, list[int]]:
        owned: dict[str, list[int]] = {}
        for term in range(len(self.terms)):
            owned.setdefault(self.owner(term), []).append(term)
        return owned

    def bends(self, name: str) -> list[int]:
        """The terms of a column's spline besides its straight line."""
        return [
            self.terms.of_column(position).start
            for position in self._expanded
            if self._name(self.sources[position]) == name and len(self.sources[position]) == 1
        ]

    def interacting(self) -> set[str]:
        """The interactions, and the columns that are in one."""
        pairs = [sources for sources in self.sources if len(sources) == 2]
        return {self._name(part) for pair in pairs for part in (pair, pair[:1], pair[1:])}

    def plain_terms(self) -> Integers:
        """Those of the user's own columns that are in no spline or interaction."""
        reshaped = {source for position in self._expanded for source in self.sources[position]}
        plain = [p for p, own in enumerate(self.sources) if own == (p,) and p not in reshaped]
        return np.flatnonzero(np.isin(self.terms.columns, plain))

    def references(self) -> dict[str, str]:
        return {
            column.name: self.terms.reference_level(position, column)
            for position, column in enumerate(self.sample.features.columns)
            if self.sources[position] == (position,) and self.terms.known[position].any()
        }

    def knots(self) -> dict[str, list[float]]:
        if self.expansion is None:
            return {}
        bent = np.unique(self.expansion.factors.columns[self.expansion.bent]).tolist()
        return {self._name((position,)): self.expansion.knots_of(position) for position in bent}

    @property
    def _expanded(self) -> range:
        added = 0 if self.expansion is None else len(self.expansion.sources)
        return range(len(self.sources) - added, len(self.sources))

    def _name(self, sources: tuple[int, ...]) -> str:
        return ":".join(self.sample.features.columns[source].name for source in sources)


def _enough_gaps(prepared: Prepared, position: int) -> bool:
    sample, gaps = prepared.sample, prepared.gaps[position]
    return bool((sample.row_weights()[gaps] if sample.counted else gaps).sum() >= FEWEST_GAPS)


def _sound_references(sample: Sample) -> dict[int, int]:
    """Each category's first slot that has every class. Against another, no odds are finite."""
    references = {}
    categories = [(p, c) for p, c in enumerate(sample.features.columns) if c.kind == "category"]
    present = np.flatnonzero(sample.class_totals()) if categories else np.zeros(0, np.int64)
    for position, column in categories:
        # A few rows usually show that the very first level will do.
        for rows in slice(None, None, len(sample) // _GLANCED_ROWS + 1), slice(None):
            counts = _cross_table(sample, position, column, rows)
            sound = np.flatnonzero(counts[1:, present].all(axis=1)) + 1
            if len(sound):
                references[position] = int(sound[0])
            if references.get(position) == 1:
                break
    return references


def _cross_table(sample: Sample, position: int, column: Column, rows: slice) -> Integers:
    slots = level_slots(sample.features.values[rows, position], column)
    cells = slots * sample.outputs + sample.target[rows]
    return np.bincount(cells, minlength=slot_count(column) * sample.outputs).reshape(
        -1, sample.outputs
    )
