"""A race between families on the same rows, in two rounds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from models.core.arrays import Floats, Integers
from models.core.errors import BadInput
from models.data.splits import Split, count_units, deal
from models.family import Context, Family, Fitted, Sample
from models.training.candidate_scores import CandidateScore, Metric
from models.training.inner_cv import INNER_BRANCH, OutOfFold, fit_and_predict, inner_folds
from models.training.rows import strata

FOLDS = 3
#: From this size on, one holdout judges as well as folds do.
HOLDOUT_FROM_ROWS = 8_000
#: The most rows that are held out, and that each round fits on, unless a class is rare.
HOLDOUT_ROWS = 5_000
FIRST_ROUND_ROWS = 3_000
LAST_ROUND_ROWS = 30_000
#: Those sizes grow until a class has this share of them, or `_MOST_GROWTH` is reached.
_RARE_SHARE = 0.02
_MOST_GROWTH = 20
#: More rows help a more complex family more, so it must trail by this much to be dropped.
_CATCH_UP_POINTS = 2

Status = Literal["chosen", "finished", "dropped", "not_needed", "failed", "untried"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Selected(Fitted):
    """The winner's fit on all rows. `trial` is what it predicted in the race."""

    winner: Family
    trial: OutOfFold | None


@dataclass(eq=False)
class Entry:
    """One candidate, with its score after each round that it has run."""

    family: Family
    status: Status = "untried"
    scores: list[CandidateScore] = field(default_factory=list)
    predictions: dict[int, Floats] = field(default_factory=dict)
    failure: BadInput | None = None


class Race:
    """Candidates are given simplest first. A round is judged on the test rows of its splits."""

    def __init__(
        self, candidates: Sequence[Family], metric: Metric, sample: Sample, context: Context
    ) -> None:
        self.entries = [Entry(family) for family in candidates]
        self._metric = metric
        self._sample = sample
        self._context = context
        self._splits, self._rounds = _lay_out(sample, context)

    def run(self) -> Entry:
        """The simplest candidate that ties with the best."""
        self._first_round(stop_early=True)
        self._last_round()
        finished = [entry for entry in self.entries if entry.status == "finished"]
        if finished:
            best = min((entry.scores[-1] for entry in finished), key=lambda s: s.loss)
            winner = next(entry for entry in finished if entry.scores[-1].ties(best))
        else:
            winner = next((e for e in self.entries if e.failure is None), self.entries[0])
        winner.status = "chosen"
        return winner

    def try_the_rest(self) -> None:
        """Give a first round, for the leaderboard alone, to candidates that could not have won."""
        rest = [entry for entry in self.entries if entry.status == "untried"]
        self._first_round(stop_early=False)
        for entry in rest:
            if entry.status == "dropped":
                entry.status = "not_needed"

    def describe(self) -> dict[str, Any]:
        by_holdout = len(self._sample) >= HOLDOUT_FROM_ROWS
        rows = sum(len(self._splits[index].test) for index in self._rounds[-1])
        return {"method": "holdout" if by_holdout else "cross_validation", "rows": rows}

    def _first_round(self, stop_early: bool) -> None:
        for entry in self.entries:
            if entry.status != "untried" or not self._splits:
                continue
            self._advance(entry)
            if stop_early and entry.failure is None and entry.scores[0].is_unbeatable:
                self._advance(entry)
                if entry.failure is None and entry.scores[-1].is_unbeatable:
                    return

    def _last_round(self) -> None:
        started = [entry for entry in self.entries if entry.scores]
        for entry in sorted(started, key=lambda entry: entry.scores[0].loss):
            leader = min(
                (rival for rival in started if rival.failure is None),
                key=lambda rival: rival.scores[0].loss,
                default=entry,
            )
            points = 0 if started.index(entry) < started.index(leader) else _CATCH_UP_POINTS
            behind = entry.scores[0].trails(leader.scores[0], points)
            if entry.status == "dropped" and not behind:
                self._advance(entry)

    def _advance(self, entry: Entry) -> None:
        """Run the entry's next round. It counts as dropped until it has run both."""
        indices = self._rounds[len(entry.scores)]
        try:
            predictions = np.concatenate([self._predict(entry, index) for index in indices])
        except BadInput as failure:
            entry.status, entry.failure = "failed", failure
            return
        tested = np.concatenate([self._splits[index].test for index in indices])
        held_out = OutOfFold.of(self._sample, tested, predictions)
        entry.scores.append(CandidateScore(self._metric, held_out))
        entry.status = "finished" if len(entry.scores) == len(self._rounds) else "dropped"

    def _predict(self, entry: Entry, index: int) -> Floats:
        if index not in entry.predictions:
            train, test = map(self._sample.take, self._splits[index])
            context = self._context.branch(INNER_BRANCH, index)
            entry.predictions[index] = fit_and_predict(entry.family, train, test, context)
        return entry.predictions[index]


def _lay_out(sample: Sample, context: Context) -> tuple[list[Split], list[list[int]]]:
    """The splits, and which of them each round is judged on."""
    rows = len(sample)
    if rows < HOLDOUT_FROM_ROWS or count_units(rows, sample.groups) < 4:
        folds = inner_folds(sample, FOLDS, context)
        return folds, [[0], list(range(len(folds)))]
    sizes = np.bincount(strata(sample))
    growth = float(np.clip(_RARE_SHARE * rows / sizes[sizes > 0].min(), 1, _MOST_GROWTH))
    held = min(rows / 4, HOLDOUT_ROWS * growth)
    first = min((rows - held) / 2, FIRST_ROUND_ROWS * growth)
    last = min(rows - held, LAST_ROUND_ROWS * growth)
    shares = [share for share in (first, held, last - first, rows - held - last) if share >= 1]
    parts = deal(strata(sample), sample.groups, shares, context.branch(INNER_BRANCH).seed)

    def rows_in(*wanted: int) -> Integers:
        return np.flatnonzero(np.isin(parts, wanted))

    return [Split(rows_in(0), rows_in(1)), Split(rows_in(0, 2), rows_in(1))], [[0], [1]]
