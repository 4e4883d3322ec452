"""Breiman's random forest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from queue import SimpleQueue
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from models.class_options import ClassWeight, weigh_classes
from models.core.arrays import Floats
from models.core.threads import cut, map_in_threads
from models.data.table import Column, Features
from models.derived.derivation import Derivation, derive, learns_from_labels
from models.ensembles.committee import Vote, require_vote_suits
from models.family import BootstrapFamily, Context, Cost, Fitted, Sample, Shape, Versatile
from models.reports.error_curve import error_curve
from models.trees.bootstrap import Bootstrap, relative_weights
from models.trees.growing.bins import bin_features
from models.trees.growing.grower import Grower, growing_cost
from models.trees.importance import importance_table
from models.trees.nodes import Trees
from models.trees.options import MaxDepth, MinSamplesLeaf
from models.trees.out_of_bag import OutOfBag, Tally, join_runs, tally_run
from models.trees.scoring.scorer import TreeScorer
from models.trees.shrinkage import Shrinkage

MaxFeatures = Annotated[
    Literal["sqrt", "log2", "all"]
    | Annotated[int, Field(ge=1, le=1_000_000, strict=True)]
    | Annotated[float, Field(gt=0, le=1)],
    Field(description="The columns tried at each split: a rule, a count, or a share of them."),
]
#: Some trees, and each one's gain in each column.
Grove = tuple[Trees, Floats]
#: A grove, and its out-of-bag tallies unless those are left to the merge.
Shard = tuple[Grove, Sequence[Tally]]

#: A thread grows trees on about this many rows in all before it compacts them.
_ROWS_A_TASK = 400_000
#: Trees that share the edges of only a few columns are too alike, and rank rare classes worse.
#: So numbers are coded in several layers, within each of these bounds.
_MOST_LAYERS, _CODED_NUMBERS, _CODED_CELLS = 8, 64, 12_000_000
#: A shard hands over sums for every row and class, but not more than this many at once.
_TALLIED_CELLS = 4_000_000
#: A forest averages out what sets of levels overfit, up to about this many.
_PLAIN_LEVELS = 50


@dataclass(kw_only=True, repr=False, eq=False)
class RandomForest(Versatile, BootstrapFamily):
    """Many deep trees, each on a bootstrap sample, each split among a few random columns."""

    name: ClassVar[str] = "random_forest"
    complexity: ClassVar[int] = 60

    n_estimators: Annotated[int, Field(ge=1, le=10_000, description="The number of trees.")] = 100
    max_features: MaxFeatures = "sqrt"
    max_depth: MaxDepth = None
    min_samples_leaf: MinSamplesLeaf = 1
    class_weight: ClassWeight = None
    vote: Vote = "soft"

    def members(self) -> int:
        return self.n_estimators

    def bag_is_unseen(self, columns: Sequence[Column]) -> bool:
        return not learns_from_labels(columns, _PLAIN_LEVELS)

    def learn(self, sample: Sample, context: Context) -> Fitted:
        derivation, derived = derive(sample, context, _PLAIN_LEVELS)
        shard = self._shard(derived, context, range(self.n_estimators))
        return self._merge(sample.features, derivation, derived, context, [shard])

    def learn_shard(self, sample: Sample, context: Context, members: range) -> Shard:
        return self._shard(derive(sample, context, _PLAIN_LEVELS)[1], context, members)

    def merge(self, sample: Sample, context: Context, shards: Sequence[Shard]) -> Fitted:
        derivation, derived = derive(sample, context, _PLAIN_LEVELS)
        return self._merge(sample.features, derivation, derived, context, shards)

    def _shard(self, sample: Sample, context: Context, members: range) -> Shard:
        trees, gains = _join(self._grow(sample, context, members))
        # Workers share the out-of-bag scoring. A whole forest leaves it to the merge.
        if len(members) == self.n_estimators or len(sample) * sample.outputs > _TALLIED_CELLS:
            return (trees, gains), ()
        return (trees, gains), self._tally(trees, members.start, sample, context)

    def _merge(
        self,
        own: Features,
        derivation: Derivation,
        sample: Sample,
        context: Context,
        shards: Sequence[Shard],
    ) -> Fitted:
        """The `sample` has its derived columns, and `own` are its features without them."""
        trees, gains = _join([grove for grove, _ in shards])
        runs = [tallies for _, tallies in shards]

        @cache
        def out_of_bag() -> OutOfBag:
            if all(runs):
                return join_runs(runs, sample)
            return join_runs([self._tally(trees, 0, sample, context)], sample)

        def summarize() -> dict[str, Any]:
            return {
                "trees": len(trees),
                "mean_leaves": len(trees.covers) / len(trees),
                "columns_tried": self._columns_tried(len(sample.features.columns)),
                "importances": importance_table(derivation.by_source(gains, own), own),
                "error_curve": error_curve("out_of_bag", sample, out_of_bag().errors),
            }

        scorer = TreeScorer(trees, np.zeros(sample.outputs), divisor=len(trees), voters=True)
        gives_bag = context.out_of_bag and not derivation.saw_labels
        predictions = out_of_bag().predictions if gives_bag else None
        if sample.classes and self.vote == "soft":
            weights = relative_weights(weigh_classes(self.class_weight, sample), len(sample))
            shrinkage = Shrinkage.learn(out_of_bag(), sample, weights, len(trees))
            scorer = shrinkage.built_into(scorer)
            predictions = None if predictions is None else shrinkage.apply(predictions)
        return Fitted(derivation.wrap(scorer), summarize, out_of_bag=predictions)

    def cost(self, shape: Shape) -> Cost:
        tried = self._columns_tried(shape.columns)
        return growing_cost(shape, self.n_estimators, tried, self.max_depth, self.min_samples_leaf)

    def _grow(self, sample: Sample, context: Context, members: range) -> list[Grove]:
        require_vote_suits(self.vote, sample)
        bootstrap = self._bootstrap(sample, context)
        bins = bin_features(sample.features, context.threads, _layers(sample))
        targets = sample.target.astype(np.float64)
        threads = min(context.threads, len(members))
        growers: SimpleQueue[Grower] = SimpleQueue()
        for _ in range(threads):
            grower = Grower(
                bins,
                len(sample.classes),
                max_depth=self.max_depth,
                min_samples_leaf=self.min_samples_leaf,
                max_features=self._columns_tried(len(sample.features.columns)),
            )
            growers.put(grower)

        def grow(task: range) -> Grove:
            grower = growers.get()
            try:
                grown = [
                    grower.grow(targets, bootstrap.draw(member), bootstrap.growing_seed(member))
                    for member in task
                ]
            finally:
                growers.put(grower)
            trees = [each.tree.as_votes() if self.vote == "hard" else each.tree for each in grown]
            return Trees.join(trees), np.array([each.gains for each in grown])

        rounds = math.ceil(len(members) * len(sample) / _ROWS_A_TASK / threads)
        tasks = cut(members, math.ceil(len(members) / (rounds * threads)))
        parts = []
        for part in map_in_threads(grow, tasks, threads):
            parts.append(part)
            context.progress(len(parts) / len(tasks))
        return parts

    def _tally(self, trees: Trees, first: int, sample: Sample, context: Context) -> list[Tally]:
        bootstrap = self._bootstrap(sample, context)
        return tally_run(trees, first, self.n_estimators, bootstrap, sample, context.threads)

    def _bootstrap(self, sample: Sample, context: Context) -> Bootstrap:
        weights = weigh_classes(self.class_weight, sample)
        return Bootstrap(weights, len(sample), context.seed, self.n_estimators)

    def _columns_tried(self, columns: int) -> int:
        if isinstance(self.max_features, str):
            rules = {"sqrt": math.sqrt(columns), "log2": math.log2(columns or 1), "all": columns}
            count = rules[self.max_features]
        else:
            count = self.max_features * (columns if isinstance(self.max_features, float) else 1)
        return min(max(1, int(count)), columns)


def _layers(sample: Sample) -> int:
    numbers = sum(column.kind == "number" for column in sample.features.columns) or 1
    return min(_MOST_LAYERS, _CODED_NUMBERS // numbers, _CODED_CELLS // (numbers * len(sample)))


def _join(groves: Sequence[Grove]) -> Grove:
    if len(groves) == 1:
        return groves[0]
    return Trees.join([trees for trees, _ in groves]), np.vstack([gains for _, gains in groves])
