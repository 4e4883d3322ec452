"""Trial fits that serve both to tune a model and to report on it, without one spoiling the other.

The rows are dealt into five folds, and each trial holds out two. Whatever is chosen on one of the
two is then tested on the other, which neither the fit nor the choice has seen. That is nested
cross-validation, at five or ten fits in place of twenty.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from models.core.arrays import Floats, Integers
from models.core.errors import BadInput
from models.core.stored import Stored
from models.data.splits import count_units, deal
from models.ensembles.link import Link
from models.ensembles.tree_sum import Binned, Stage, Staged
from models.family import Context, Family, Sample
from models.reports.intervals import Units
from models.training.inner_cv import INNER_BRANCH, fit_and_predict
from models.training.rows import LabelledRows, pick, strata

FOLDS = 5
_FEWEST_UNITS = 2 * FOLDS
#: A stage must lower the best loss by this share to take its place.
_LEAST_GAIN = 3e-4
#: A trial holds out 1,000 of so many rows, which is enough to choose a stage and a blend on.
_AMPLE_ROWS = 2_500
#: Fits run side by side while their copies of the rows stay within this.
_SPARE_BYTES = 2**30


@dataclass(frozen=True, eq=False)
class Attempt(Stored, tag="attempt"):
    """One candidate in one trial. Its scores are of both held folds, the first one's rows first.

    `scores[side]` are those of the stage that did best on that fold, and `stops[side]` is its
    setting. `losses` holds both folds' total at each of `settings`. If the candidate could not be
    fitted, `failure` says why.
    """

    scores: tuple[Floats, ...] = ()
    settings: tuple[float, ...] = ()
    losses: tuple[float, ...] = ()
    stops: tuple[float, ...] = ()
    failure: str | None = None


@dataclass(frozen=True, eq=False)
class Trial(Stored, tag="trial"):
    """`prior` holds the scores that its training rows give without any column."""

    folds: tuple[int, ...]
    prior: Floats
    attempts: tuple[Attempt, ...]


def deal_folds(rows: LabelledRows | Sample, seed: int) -> Integers | None:
    """Each row's fold, unless the rows or groups that have weight are too few."""
    weighty = np.arange(len(rows)) if rows.weights is None else np.flatnonzero(rows.weights)
    if count_units(len(weighty), pick(rows.groups, weighty)) < _FEWEST_UNITS:
        return None
    parts = deal(strata(rows), rows.groups, [1] * FOLDS, seed)
    return parts if len(np.unique(parts[weighty])) == FOLDS else None


def pairs_of(folds: range, every_pair: bool) -> list[tuple[int, int]]:
    """The trials that fall to these folds: each with the next, and perhaps the one after."""
    return [(fold, (fold + gap) % FOLDS) for fold in folds for gap in range(1, 2 + every_pair)]


def one_trial_suffices(sample: Sample) -> bool:
    """The commonest class does not count, nor does half of a regression's rows."""
    if sample.classes:
        telling = sample.target != sample.class_totals().argmax()
    else:
        telling = sample.target > np.median(sample.target)
    return Units(sample.weights, sample.groups).effective(telling) >= _AMPLE_ROWS


def room_for_fits(sample: Sample) -> int:
    return 1 + _SPARE_BYTES // (4 * sample.features.values.nbytes + 200 * len(sample))


def run_trial(
    candidates: Sequence[Family],
    sample: Sample,
    parts: Integers,
    pair: tuple[int, int],
    context: Context,
) -> Trial:
    sides = [np.flatnonzero(parts == fold) for fold in pair]
    train = sample.take(np.flatnonzero(~np.isin(parts, pair)))
    held, link = sample.take(np.concatenate(sides)), Link.of(sample)
    context = context.branch(INNER_BRANCH, *pair)
    if any(isinstance(family, Staged) for family in candidates):
        binned = Binned.of(train, link, context, held.features)

    def attempt(index: int, shared: Context) -> Attempt:
        family, own = candidates[index], shared.branch(index)
        try:
            if isinstance(family, Staged):
                stages = family.stages(binned, own.seed)
                return _watch(family, stages, held, len(sides[0]), link)
            return Attempt((link.scores(fit_and_predict(family, train, held, own)),))
        except BadInput as failure:
            return Attempt(failure=failure.detail)

    slowest_first = range(len(candidates))[::-1]
    attempts = tuple(context.side_by_side(attempt, slowest_first))
    return Trial(pair, link.prior(train), attempts[::-1])


def _watch(family: Staged, stages: Iterator[Stage], held: Sample, cut: int, link: Link) -> Attempt:
    """Run until both folds have lost patience. A fold that has keeps its choice."""
    weights = family.row_weights(held)
    shares = np.ones(len(held)) if weights is None else weights / weights.max()
    settings, totals = [], []
    best, idle, kept = [np.inf] * 2, [0] * 2, [Stage(0, np.empty(0))] * 2
    for stage in stages:
        losses = link.losses(stage.scores, held.target) * shares
        for side, loss in enumerate((losses[:cut].sum(), losses[cut:].sum())):
            if idle[side] < family.patience and loss < best[side] * (1 - _LEAST_GAIN):
                best[side], idle[side], kept[side] = loss, 0, stage
            else:
                idle[side] += 1
        settings.append(stage.setting)
        totals.append(float(losses.sum()))
        if min(idle) >= family.patience:
            break
    stops, scores = zip(*kept, strict=True)
    return Attempt(scores, tuple(settings), tuple(totals), stops)


def best_setting(attempts: Sequence[Attempt]) -> float:
    """The earliest stage that is about the best over all trials. A run that ended stays level."""
    longest = max(attempts, key=lambda attempt: len(attempt.settings)).settings
    curves = [
        np.pad(each.losses, (0, len(longest) - len(each.losses)), "edge") for each in attempts
    ]
    losses = np.sum(curves, axis=0)
    return longest[int(np.argmax(losses <= losses.min() * (1 + _LEAST_GAIN)))]
