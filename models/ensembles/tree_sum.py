"""Models whose scores are a sum of trees. Any blend of them is one such model again."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from models.base.scorer import Scorer
from models.core.arrays import Floats, Integers
from models.data.table import Features
from models.derived.derivation import PLAIN_LEVELS, Derivation, derive
from models.ensembles.link import Link
from models.family import Context, Sample
from models.trees.growing.bins import Bins, bin_features
from models.trees.importance import importance_table
from models.trees.nodes import Trees
from models.trees.scoring.scorer import TreeScorer


@dataclass(frozen=True, eq=False)
class TreeSum:
    """`base` plus the leaves of `trees`. `gains` says how much each column does."""

    trees: Trees
    base: Floats
    gains: Floats
    summarize: Callable[[], dict[str, Any]] = dict

    @classmethod
    def blend(cls, members: Sequence[Self], weights: Floats, base: Floats) -> Self:
        """`base`, plus each member's trees times its weight."""
        pairs = list(zip(members, weights, strict=True))
        scaled = [
            replace(each.trees, amounts=each.trees.amounts * weight) for each, weight in pairs
        ]
        gains = [weight * each.gains / (each.gains.sum() or 1) for each, weight in pairs]
        return cls(Trees.join(scaled), base, np.sum(gains, axis=0))


@dataclass(frozen=True, eq=False)
class Binned:
    """Rows to learn from, and after them any that are only to be predicted, as trees read them.

    Every member of a blend shares it. `sample` has the derived columns, and `given` has not.
    """

    sample: Sample
    bins: Bins
    link: Link
    derivation: Derivation
    given: Features

    @classmethod
    def of(cls, sample: Sample, link: Link, context: Context, held: Features | None = None) -> Self:
        derivation, derived = derive(sample, context)
        features = derived.features
        if held is not None:
            values = np.concatenate([features.values, derivation.apply(held).values])
            features = replace(features, values=values)
        bins = bin_features(features, context.threads, learned=len(sample))
        return cls(derived, bins, link, derivation, sample.features)

    @property
    def all_rows(self) -> int:
        """Those of the final fit. Defaults follow them, so that a trial tests the same settings."""
        return len(self.bins.by_row)

    @property
    def splittable(self) -> Integers:
        """Sets of many levels overfit, so such a category is split by its derived columns only."""
        return np.flatnonzero(self.bins.levels <= PLAIN_LEVELS)

    @property
    def directions(self) -> Integers:
        """For each column, 1 if the score must never fall with it, -1 if never rise, or else 0."""
        asked = np.array([self.sample.monotone.get(name, 0) for name in self.given.names], np.int64)
        return asked[self.derivation.sources(self.given)] * (-1 if self.sample.positive == 0 else 1)

    def scorer(self, model: TreeSum) -> Scorer:
        return self.derivation.wrap(TreeScorer(model.trees, model.base, self.link.name))

    def summarize(self, model: TreeSum) -> dict[str, Any]:
        gains = self.derivation.by_source(model.gains[None], self.given)
        importances = importance_table(gains, self.given)
        return {"trees": len(model.trees), "importances": importances, **model.summarize()}


class Stage(NamedTuple):
    """One value of a family's setting, and the scores that it gives the rows not learned from."""

    setting: float
    scores: Floats


class Staged(ABC):
    """A family that fits a `TreeSum`, and passes from simple models to complex ones in one run.

    Its *setting*, such as the number of rounds, says where to stop.
    """

    #: How many stages in a row may fail to gain before a run ends.
    patience: ClassVar[int]

    @abstractmethod
    def is_settled(self) -> bool:
        """Whether its options fix the setting, which leaves it one stage."""

    @abstractmethod
    def stages(self, binned: Binned, seed: int) -> Iterator[Stage]:
        """The stages on `binned`, for as long as they are asked for. `seed` decides any draws."""

    @abstractmethod
    def settled(self, binned: Binned, setting: float | None) -> Self:
        """The same with every option filled in, to fit `binned` where trials found `setting` best.

        That is `None` if the rows were too few for trials.
        """

    @abstractmethod
    def grow(self, binned: Binned, context: Context) -> TreeSum:
        """The model of a settled family on `binned`, fitted as `context` says."""

    def row_weights(self, sample: Sample) -> Floats | None:
        """What each row of `sample` counts for, in the fit and in the choice of a stage."""
        return sample.weights
