"""Chooses a candidate, or a blend of some, from their trials."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import NamedTuple, Self, cast

import numpy as np

from models.core.arrays import Floats, Integers, Mask
from models.ensembles.link import Link
from models.ensembles.tree_sum import Binned, Staged
from models.family import Context, Family, Fitted, Sample
from models.training.blending import Blend, fit_blend
from models.training.candidate_scores import CandidateScore, Metric
from models.training.inner_cv import INNER_BRANCH, OutOfFold, fit_and_predict
from models.training.trials import FOLDS, Trial, room_for_fits


class Evidence(NamedTuple):
    """Each candidate's scores for some rows, of shape (n_candidates, n_rows, n_scores)."""

    rows: Integers
    scores: Floats
    priors: Floats

    def where(self, kept: Mask) -> "Evidence":
        if kept.all() or not kept.any():
            return self
        return Evidence(self.rows[kept], self.scores[:, kept], self.priors[kept])


@dataclass(frozen=True, eq=False)
class Choice:
    """`taken` is a lone candidate at weight 1, or else `blend`. `singles` are by candidate."""

    taken: Blend
    singles: dict[int, CandidateScore]
    blend: Blend | None = None
    blend_score: CandidateScore | None = None

    @classmethod
    def first(cls) -> Self:
        """What is taken where nothing can be compared."""
        return cls(_alone(0), {})

    @property
    def is_blend(self) -> bool:
        return self.taken is self.blend

    @property
    def leader(self) -> int:
        """The candidate that has most weight."""
        return int(self.taken.members[self.taken.weights.argmax()])


class Judged(NamedTuple):
    """A choice's predictions for the rows that it was made on, and the family that leads it."""

    leader: Family
    oof: OutOfFold | None


class NestedFold(NamedTuple):
    """One fold's rows, and their predictions by what the other folds chose, as `inner` tells."""

    rows: Integers
    predictions: Floats
    inner: Judged


@dataclass(frozen=True, eq=False, kw_only=True)
class Selected(Fitted):
    """A fit that was chosen by trials. No probability is to be served below `floor`.

    `refit` fits what was chosen to other rows, without choosing again.
    """

    judged: Judged
    refit: Callable[[Sample, Context], Fitted]
    folds: Sequence[NestedFold] = ()
    floor: float = 0.0


class Selection:
    """Candidates are given simplest first, and `parts` holds each row's fold."""

    def __init__(
        self,
        candidates: Sequence[Family],
        metric: Metric,
        sample: Sample,
        parts: Integers,
        trials: Sequence[Trial],
    ) -> None:
        self._candidates, self._metric, self._sample = candidates, metric, sample
        self._link, self._trials = Link.of(sample), trials
        self._rows = [np.flatnonzero(parts == fold) for fold in range(FOLDS)]
        self._measurable = _measurable(sample)
        self._tested = {fold: self._test(fold) for fold in range(FOLDS) if self._holding(fold)}
        self._all = _join([*self._tested.values()])
        self.choice = self._choose(self._all, trials)

    def judged(self) -> Judged:
        return self._judge(self.choice, self._all)

    def nested_folds(self, context: Context, regrow: bool) -> list[NestedFold]:
        """Choose again for each fold, from only those trials and rows that never saw it.

        The choice is then fitted on all the other folds, which is as near as can be to the model
        to be served. Unless told to `regrow`, a staged one keeps its trials' scores instead.
        """

        def nested_fold(fold: int, shared: Context) -> NestedFold:
            held, tested = self._holding(fold), self._tested[fold]
            inner = _join([self._evidence(trial, 1 - side, 1 - side) for trial, side in held])
            choice = self._choose(inner, [trial for trial, _ in held])
            own = shared.branch(INNER_BRANCH, fold)
            if not isinstance(leader := self._candidates[choice.leader], Staged):
                predictions = fit_and_predict(leader, *self._split(fold), own)
            elif regrow and choice.singles:
                predictions = self._regrow(choice.taken, fold, own)
            else:
                predictions = self._predict(choice.taken, tested)
            return NestedFold(tested.rows, predictions, self._judge(choice, inner))

        return list(context.side_by_side(nested_fold, range(FOLDS), room_for_fits(self._sample)))

    def _regrow(self, blend: Blend, fold: int, context: Context) -> Floats:
        """Each member stops where the other folds of this fold's trials found best."""
        (train, test), held = self._split(fold), self._holding(fold)
        binned = Binned.of(train, self._link, context)
        families = [
            cast(Staged, self._candidates[index]).settled(
                binned,
                geometric_mean(trial.attempts[index].stops[1 - side] for trial, side in held),
            )
            for index in blend.members
        ]
        return binned.scorer(blend.grow(families, binned, context)[0]).predict(test.features)

    def _split(self, fold: int) -> tuple[Sample, Sample]:
        others = np.sort(np.concatenate(self._rows[:fold] + self._rows[fold + 1 :]))
        return self._sample.take(others), self._sample.take(self._rows[fold])

    def _holding(self, fold: int) -> list[tuple[Trial, int]]:
        """The trials that hold the fold out, and on which side."""
        return [(trial, trial.folds.index(fold)) for trial in self._trials if fold in trial.folds]

    def _test(self, fold: int) -> Evidence:
        """The mean of the fold's scores, each at the stage that its trial's other fold chose."""
        each = [self._evidence(trial, side, 1 - side) for trial, side in self._holding(fold)]
        rows, scores, priors = zip(*each, strict=True)
        means, unsteady = np.mean(scores, axis=0), [c.is_unsteady for c in self._candidates]
        means[unsteady] = scores[0][unsteady]  # Only one fit would be served.
        return Evidence(rows[0], means, np.mean(priors, axis=0))

    def _evidence(self, trial: Trial, side: int, stopped_by: int) -> Evidence:
        rows, cut = self._rows[trial.folds[side]], len(self._rows[trial.folds[0]])
        own, priors = slice(cut, None) if side else slice(cut), np.tile(trial.prior, (len(rows), 1))
        scores = [
            priors if attempt.failure else attempt.scores[stopped_by % len(attempt.scores)][own]
            for attempt in trial.attempts
        ]
        return Evidence(rows, np.array(scores), priors)

    def _choose(self, evidence: Evidence, trials: Sequence[Trial]) -> Choice:
        """The simplest that ties with the best. A blend is the least simple."""
        able = [
            index
            for index in range(len(self._candidates))
            if not any(trial.attempts[index].failure for trial in trials)
        ]
        if not able:
            return Choice.first()
        evidence = evidence.where(self._measurable[evidence.rows])
        singles = {index: self._score(_alone(index), evidence) for index in able}
        blend = self._blend([index for index in able if _blends(self._candidates[index])], evidence)
        blend_score = None if blend is None else self._score(blend, evidence)
        best = min(filter(None, [*singles.values(), blend_score]), key=lambda score: score.loss)
        tying = (_alone(index) for index, score in singles.items() if score.ties(best))
        return Choice(next(tying, blend or _alone(0)), singles, blend, blend_score)

    def _blend(self, members: list[int], evidence: Evidence) -> Blend | None:
        if len(members) < 2:
            return None
        rows, scores, priors = evidence
        target, weights = self._sample.target[rows], self._sample.row_weights()[rows]
        return fit_blend(np.array(members), scores, priors, target, weights, self._link)

    def _predict(self, blend: Blend, evidence: Evidence) -> Floats:
        return self._link.predictions(blend.scores(evidence.scores, evidence.priors))

    def _score(self, blend: Blend, evidence: Evidence) -> CandidateScore:
        predictions = self._predict(blend, evidence)
        if self._sample.classes:
            predictions = predictions.clip(self._link.floor, 1 - self._link.floor)
        return CandidateScore(self._metric, OutOfFold.of(self._sample, evidence.rows, predictions))

    def _judge(self, choice: Choice, evidence: Evidence) -> Judged:
        oof = OutOfFold.of(self._sample, evidence.rows, self._predict(choice.taken, evidence))
        return Judged(self._candidates[choice.leader], oof)


def _measurable(sample: Sample) -> Mask:
    """A class's only row was scored by fits that did not know the class, so it tells nothing."""
    if not sample.classes or np.count_nonzero((sizes := np.bincount(sample.target)) > 1) < 2:
        return np.ones(len(sample), bool)
    return sizes[sample.target] > 1


def _alone(index: int) -> Blend:
    return Blend(np.array([index]), np.ones(1))


def _blends(family: Family) -> bool:
    """A blend's weights would undo a shift that was asked for."""
    return isinstance(family, Staged) and not family.class_options()


def _join(parts: Sequence[Evidence]) -> Evidence:
    rows, scores, priors = zip(*parts, strict=True)
    return Evidence(np.concatenate(rows), np.concatenate(scores, axis=1), np.concatenate(priors))
