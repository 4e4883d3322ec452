"""Breiman's bagging, of any family."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from models.base.scorer import Scorer
from models.core.arrays import Floats
from models.core.errors import BadInput
from models.core.notice import Notice
from models.core.threads import map_in_threads
from models.data.table import Column
from models.ensembles.committee import Committee, Vote, require_vote_suits
from models.families.random_forest import RandomForest
from models.families.tree import Tree
from models.family import BootstrapFamily, Context, Cost, Family, Fitted, Sample, Shape
from models.reports.contribution_shares import contribution_shares
from models.reports.error_curve import curve_sizes, error_curve, error_of
from models.trees.bootstrap import Bootstrap

#: A member's number, its scorer, and what its fit had to say.
Member = tuple[int, Scorer, Sequence[Notice]]


@dataclass(kw_only=True, repr=False, eq=False)
class Bagging(BootstrapFamily):
    """One algorithm fitted on many bootstrap samples, which steadies an unstable one."""

    name: ClassVar[str] = "bagging"
    complexity: ClassVar[int] = 80

    estimator: Annotated[
        Family | None, Field(description="The algorithm to repeat. Default: a full tree.")
    ] = None
    n_estimators: Annotated[int, Field(ge=1, le=10_000, description="How many to fit.")] = 100
    vote: Vote = "soft"

    def reads_text(self) -> bool:
        return self._base().reads_text()

    def reads_dates(self) -> bool:
        return self._base().reads_dates()

    def regresses(self) -> bool:
        return self._base().regresses()

    def with_defaults(self) -> Self:
        return replace(self, estimator=self._base().with_defaults())

    def members(self) -> int:
        return self.n_estimators

    def bag_is_unseen(self, columns: Sequence[Column]) -> bool:
        forest = self._as_forest()
        return forest is None or forest.bag_is_unseen(columns)

    def learn(self, sample: Sample, context: Context) -> Fitted:
        forest = self._as_forest()
        return forest.learn(sample, context) if forest else super().learn(sample, context)

    def learn_shard(self, sample: Sample, context: Context, members: range) -> Any:
        if forest := self._as_forest():
            return forest.learn_shard(sample, context, members)
        require_vote_suits(self.vote, sample)
        bootstrap = self._bootstrap(sample, context)

        def fit(member: int) -> list[Member]:
            drawn = _resample(sample, bootstrap.draw(member))
            if sample.classes and np.count_nonzero(drawn.class_totals()) < 2:
                return []
            fitted = self._base().learn(drawn, replace(context.branch(member), threads=1))
            return [(member, fitted.scorer, fitted.notices)]

        shard: list[Member] = []
        for done, found in enumerate(map_in_threads(fit, members, context.threads), 1):
            shard += found
            context.progress(done / len(members))
        return shard

    def merge(self, sample: Sample, context: Context, shards: Sequence[Any]) -> Fitted:
        if forest := self._as_forest():
            return forest.merge(sample, context, shards)
        members: list[Member] = [member for shard in shards for member in shard]
        if not members:
            detail = "Every bootstrap sample held one class only. Raise `n_estimators` or add rows."
            raise BadInput("too_few_rows", detail)
        scorers = tuple(scorer for _, scorer, _ in members)
        committee = Committee(scorers, np.full(len(members), 1 / len(members)), self.vote == "hard")

        @cache
        def out_of_bag() -> tuple[Floats, dict[str, Any]]:
            return _score_out_of_bag(committee, members, self._bootstrap(sample, context), sample)

        def summarize() -> dict[str, Any]:
            return {
                "estimator": self._base().name,
                "learners": len(members),
                "importances": contribution_shares(committee, sample),
                "error_curve": out_of_bag()[1],
            }

        predictions = out_of_bag()[0] if context.out_of_bag else None
        return Fitted(committee, summarize, _common_notices(members), predictions)

    def cost(self, shape: Shape) -> Cost:
        if forest := self._as_forest():
            return forest.cost(shape)
        one, copy = self._base().cost(shape), shape.rows * shape.columns * 8
        return Cost(self.n_estimators * (one.seconds + copy * 2e-9), 2 * (one.memory + copy))

    def _base(self) -> Family:
        return Tree(min_samples_leaf=1) if self.estimator is None else self.estimator

    def _as_forest(self) -> RandomForest | None:
        """Bagged trees are a forest that tries every column, and so share its speed."""
        tree = self._base()
        if not isinstance(tree, Tree):
            return None
        return RandomForest(
            n_estimators=self.n_estimators,
            max_features="all",
            max_depth=tree.max_depth,
            min_samples_leaf=tree.min_samples_leaf or 1,
            class_weight=tree.class_weight,
            vote=self.vote,
        )

    def _bootstrap(self, sample: Sample, context: Context) -> Bootstrap:
        # Rows are drawn evenly, and keep their weights.
        return Bootstrap(None, len(sample), context.seed, self.n_estimators)


def _resample(sample: Sample, counts: Floats) -> Sample:
    """A row's draws form a group, so that a member's own splits keep them together."""
    rows = np.repeat(np.arange(len(sample)), counts.astype(np.int64))
    drawn = sample.take(rows)
    return replace(drawn, groups=rows) if drawn.groups is None else drawn


def _score_out_of_bag(
    committee: Committee, members: list[Member], bootstrap: Bootstrap, sample: Sample
) -> tuple[Floats, dict[str, Any]]:
    totals, voters = np.zeros((len(sample), sample.outputs)), np.zeros(len(sample))
    errors: dict[int, float | None] = dict.fromkeys(curve_sizes(len(members)))
    for size, (number, scorer, _) in enumerate(members, 1):
        rows = np.flatnonzero(bootstrap.left_out(number, sample.groups))
        if len(rows):
            totals[rows] += committee.answer(scorer, sample.features.take(rows))
            voters[rows] += 1
        if size in errors:
            errors[size] = error_of(totals, voters, sample)
    with np.errstate(invalid="ignore"):
        return totals / voters[:, None], error_curve("out_of_bag", sample, errors)


def _common_notices(members: list[Member]) -> list[Notice]:
    """One of each kind, since most members say the same."""
    first: dict[tuple[str, str | None], Notice] = {}
    for _, _, notices in members:
        for notice in notices:
            message = f"In some members: {notice.message}"
            first.setdefault((notice.code, notice.column), replace(notice, message=message))
    return list(first.values())
