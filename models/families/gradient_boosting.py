"""Gradient boosting with a Newton step in each leaf (Friedman 2001; Chen and Guestrin 2016)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from models.class_options import ClassWeight, weigh_classes
from models.core.arrays import Floats
from models.core.threads import cut
from models.ensembles.boosting import training_curve
from models.ensembles.tree_sum import Binned, Stage, TreeSum
from models.family import Context, Cost, Sample, Shape
from models.training.cross_tested import Tuned
from models.trees.boosted.booster import Booster, as_trees
from models.trees.boosted.workspace import HISTOGRAM_BYTES, Rules, half_cell
from models.trees.bootstrap import relative_weights
from models.trees.nodes import Trees
from models.trees.options import MaxFeatures, columns_tried

#: Early stopping looks at the held-out loss after these rounds.
_CHECKS = np.unique(np.geomspace(41, 840, 28).round().astype(int) - 40).tolist()
#: The final fit has more rows than a trial, and so bears this many times the rounds.
_MORE_ROUNDS = 1.25
_USUAL_ROUNDS = 100
_MOST_LEAVES = 4096
#: The default `l2` at the first round. It then fades with the hessians, which would otherwise
#: stall a fit that is nearly perfect.
_FIRST_L2 = 5.0
#: No leaf moves the log-odds further, however little its rows curve the loss.
_LARGEST_STEP = 8.0
#: Rounds between one report of progress and the next.
_ROUNDS_AT_ONCE = 50


def usual_leaves(rows: int) -> int:
    return min(max(round(math.sqrt(rows) / 3), 8), 64)


def usual_rate(rows: int) -> float:
    """More rows bear larger steps, which keeps the rounds few."""
    return round(0.05 * math.pow(max(rows / 5000, 1), 0.25), 3)


@dataclass(kw_only=True, repr=False, eq=False)
class GradientBoosting(Tuned):
    """A sum of small trees, each fitted to what those before it got wrong."""

    name: ClassVar[str] = "gradient_boosting"
    complexity: ClassVar[int] = 70
    patience: ClassVar[int] = 4

    n_estimators: Annotated[
        Annotated[int, Field(ge=1, le=10_000)] | None,
        Field(description="The rounds, of one tree each. Default: chosen by early stopping."),
    ] = None
    max_depth: Annotated[
        Annotated[int, Field(ge=1, le=64)] | None,
        Field(description="Each tree's depth. Default: no limit but `max_leaves`."),
    ] = None
    max_leaves: Annotated[
        Annotated[int, Field(ge=2, le=_MOST_LEAVES)] | None,
        Field(description="Default: all that `max_depth` allows, or else 8 to 64, by the rows."),
    ] = None
    learning_rate: Annotated[
        Annotated[float, Field(gt=0, le=2)] | None,
        Field(description="Default: 0.1 with `n_estimators`, or else from 0.05 up, by the rows."),
    ] = None
    min_samples_leaf: Annotated[
        Annotated[int, Field(ge=1, le=1_000_000_000)] | None,
        Field(description="The fewest rows in a leaf. Default: 10, or fewer in a small table."),
    ] = None
    l2: Annotated[
        Annotated[float, Field(ge=0, le=1e12)] | None,
        Field(description="The ridge on a leaf. Default: 5 at first, fading as the fit closes in."),
    ] = None
    subsample: Annotated[
        float, Field(gt=0, le=1, description="The share of the rows that each tree is grown on.")
    ] = 0.85
    max_features: Annotated[
        MaxFeatures | None,
        Field(description="The columns that each tree may split on. Default: about half."),
    ] = None
    max_bins: Annotated[
        int, Field(ge=2, le=255, description="A tree reads a column in so many bins, drawn anew.")
    ] = 48
    class_weight: ClassWeight = None

    def is_settled(self) -> bool:
        return self.n_estimators is not None

    def settled(self, binned: Binned, setting: float | None) -> Self:
        rounds = self.n_estimators or (round(setting * _MORE_ROUNDS) if setting else _USUAL_ROUNDS)
        rules = self._rules(binned.all_rows, len(binned.splittable))
        return replace(
            self,
            n_estimators=rounds,
            max_leaves=rules.max_leaves,
            learning_rate=rules.learning_rate,
            min_samples_leaf=rules.min_leaf,
        )

    def stages(self, binned: Binned, seed: int) -> Iterator[Stage]:
        booster, done = self._start(binned, seed)[0], 0
        for rounds in [self.n_estimators] if self.n_estimators else _CHECKS:
            for some in cut(range(done, rounds), _ROUNDS_AT_ONCE):
                booster.advance(len(some))
            done = rounds
            yield Stage(rounds, booster.held_scores() * binned.link.unit)

    def grow(self, binned: Binned, context: Context) -> TreeSum:
        rounds, parts = self.n_estimators or _USUAL_ROUNDS, []
        booster, base = self._start(binned, context.seed)
        for some in cut(range(rounds), _ROUNDS_AT_ONCE):
            parts.append(as_trees(booster.advance(len(some)), binned.link.unit))
            context.progress(some.stop / rounds)
        trees = Trees.join(parts)

        def summarize() -> dict[str, Any]:
            sample = replace(binned.sample, weights=self.row_weights(binned.sample))
            return {
                "max_depth": self.max_depth,
                "max_leaves": self.max_leaves,
                "learning_rate": self.learning_rate,
                "error_curve": training_curve(trees, rounds, base, sample),
            }

        return TreeSum(trees, base, booster.gains, summarize)

    def row_weights(self, sample: Sample) -> Floats | None:
        return weigh_classes(self.class_weight, sample)

    def count_estimators(self) -> int:
        """Early stopping bounds its own rounds, so they count as their usual number."""
        return self.n_estimators or _USUAL_ROUNDS

    def fit_cost(self, shape: Shape) -> Cost:
        rules = self._rules(shape.rows, shape.columns)
        scores = 1 if shape.outputs == 2 else shape.outputs
        rounds, cell = self.n_estimators or 400, 16 * half_cell(scores)
        depth, bins = math.log2(rules.max_leaves), rules.columns * rules.bins * rules.max_leaves
        added = shape.rows * rules.columns * (1 + depth / 3) + 3 * bins
        seconds = rounds * (
            added * (cell + 32) * 1e-11 + shape.rows * (depth + scores + 4) * 1.5e-9
        )
        rows = shape.rows * (2 * shape.columns + cell + 16 * scores + 30)
        trees = rounds * rules.max_leaves * (60 + 50 * scores)
        return Cost(
            seconds + 1e-3, rows + min(bins * cell, HISTOGRAM_BYTES + bins * cell / 4) + trees
        )

    def _rules(self, rows: int, columns: int) -> Rules:
        leaves = self.max_leaves or (2**self.max_depth if self.max_depth else usual_leaves(rows))
        rate = 0.1 if self.n_estimators else usual_rate(rows)
        usual_columns = min(max(math.ceil(columns / 2), 4), 30 + columns // 8, columns)
        return Rules(
            max_leaves=max(min(leaves, rows, _MOST_LEAVES), 2),
            max_depth=self.max_depth or _MOST_LEAVES,
            min_leaf=self.min_samples_leaf or min(max(rows // 40, 1), 10),
            columns=columns_tried(self.max_features or usual_columns, columns),
            bins=self.max_bins,
            learning_rate=float(self.learning_rate or rate),
            l2=max(self.l2 or 0.0, 1e-9),
            l2_rows=0.0,
            subsample=float(self.subsample),
            largest_step=_LARGEST_STEP,
        )

    def _start(self, binned: Binned, seed: int) -> tuple[Booster, Floats]:
        """A booster before its first round, and the scores that it starts from."""
        link, columns = binned.link, binned.splittable
        weights = relative_weights(self.row_weights(binned.sample), len(binned.sample))
        sample = replace(binned.sample, weights=weights)
        base, rules = link.prior(sample), self._rules(binned.all_rows, len(columns))
        if self.l2 is None:
            shares = link.predictions(base[None])[0]
            hessian = float(np.mean(shares * (1 - shares))) if sample.classes else 0.25
            rules = rules._replace(l2_rows=_FIRST_L2 / max(hessian * max(len(base) / 2, 1), 1e-9))
        target, start = sample.target / link.unit, base / link.unit
        given = (binned.bins, columns, binned.directions, target, weights, start)
        return Booster(*given, not sample.classes, rules, seed), base
