"""The contract between an algorithm and everything that trains it."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, ClassVar, Self, TypeVar, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from models.base.calibration import Calibration
from models.base.scorer import Scorer
from models.core.arrays import Array, Floats, Integers
from models.core.errors import BadInput
from models.core.labels import label_of
from models.core.notice import Notice
from models.core.threads import map_in_threads
from models.data.table import Column, Features, Kind

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Sample:
    """Labelled rows to learn from.

    `target` holds int64 positions in `classes`, or float64 values if `classes` is empty (a
    regression). In a fold, a class may have no rows. `positive` is set for two classes only.
    Rows that share one of the `groups` (numbered from 0, perhaps with gaps) must stay on one
    side of any split that a family makes, out-of-bag included. `origins` gives each row's
    position in its dataset, where that is not its position here. `clusters` are the request's own
    groups, whose rows are not independent; `groups` also holds copies and blocks of time.
    If `counted`, a weight is a number of equal, independent rows; else only its relative size
    matters. Counts come this way only when they are too many to come as rows. `monotone` names
    columns with which the positive class, or the value, must never fall (1) or never rise (-1).
    """

    features: Features
    target: Array
    classes: tuple[str, ...]
    positive: int | None = None
    weights: Floats | None = None
    groups: Integers | None = None
    origins: Integers | None = None
    clusters: Integers | None = field(default=None, kw_only=True)
    counted: bool = field(default=False, kw_only=True)
    monotone: Mapping[str, int] = field(default_factory=dict, kw_only=True)

    def __len__(self) -> int:
        return len(self.target)

    @property
    def outputs(self) -> int:
        return len(self.classes) or 1

    def row_weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def class_totals(self) -> Floats:
        return np.bincount(self.target, self.weights, len(self.classes)).astype(np.float64)

    def take(self, rows: Integers) -> Self:
        return replace(
            self,
            features=self.features.take(rows),
            target=self.target[rows],
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
            origins=rows if self.origins is None else self.origins[rows],
            clusters=None if self.clusters is None else self.clusters[rows],
        )


@dataclass(frozen=True)
class Context:
    """How to run one fit. Of these, only `seed` and `is_fold` may change the model.

    A fit that `is_fold` is tested and never served. `start` is the same family fitted on similar
    rows, for a solver to start from. `progress` takes the share of this fit that is done. There is
    memory for `room` inner fits at once.
    """

    seed: int = 0
    threads: int = 1
    out_of_bag: bool = False
    is_fold: bool = False
    room: int = sys.maxsize
    start: "Fitted | None" = None
    progress: Callable[[float], None] = lambda share: None

    def branch(self, *keys: int) -> Self:
        """The context of one fold or member, whose seed depends on nothing but the keys."""
        seed = int(np.random.SeedSequence([self.seed, *keys]).generate_state(1)[0])
        return type(self)(seed=seed, threads=self.threads, room=self.room)

    def side_by_side(
        self, work: Callable[[T, Self], R], tasks: Sequence[T], most: int = sys.maxsize
    ) -> Iterator[R]:
        """Each task's result, in order. Up to `most` run at once, and share threads and room."""
        room = min(self.room, most)
        at_once = max(min(self.threads, len(tasks), room), 1)
        last = len(tasks) % at_once

        def run(place: int) -> R:
            sharing = last if place >= len(tasks) - last else at_once
            shared = replace(self, threads=self.threads // sharing, room=room // at_once)
            return work(tasks[place], shared)

        return map_in_threads(run, range(len(tasks)), at_once)


@dataclass(frozen=True, eq=False)
class Fitted:
    """`summarize` gives the family's tables as JSON values, and is never called for a fold.

    `out_of_bag` has the shape of `scorer.predict`, with NaN for a row that every member drew.
    """

    scorer: Scorer
    summarize: Callable[[], dict[str, Any]]
    notices: Sequence[Notice] = field(default_factory=list)
    out_of_bag: Floats | None = None


@dataclass(frozen=True)
class Shape:
    """What is known of a dataset without reading it. `terms` counts each category level."""

    rows: int
    columns: int
    terms: int
    outputs: int


@dataclass(frozen=True)
class Outline:
    """What is known of a feature without reading it. `levels` are all of them, or `None`."""

    kind: Kind
    distinct: int
    levels: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Cost:
    """A rough estimate for one fit on one core, on top of holding the features."""

    seconds: float
    memory: float


@dataclass(frozen=True)
class ClassOption:
    """Marks an option, in its `Annotated` type, as one that a regression refuses, and says why.

    One that `shifts` the probabilities does so on purpose, and a calibration would undo it.
    """

    refusal: str = "A regression has no classes."
    shifts: bool = False


@dataclass(kw_only=True, repr=False, eq=False)
class Family(ClassifierMixin, BaseEstimator, ABC):
    """An algorithm. Its dataclass fields are its options, in the API and in scikit-learn alike."""

    name: ClassVar[str]
    #: Listings follow this order, and of two equally good families `auto` keeps the lower.
    complexity: ClassVar[int]
    #: Whether a fit converges sooner from `Context.start`, so that folds wait for the final fit.
    starts_warm: ClassVar[bool] = False
    #: Whether numbers are scored by one matrix product, which makes a batch quick.
    scores_linearly: ClassVar[bool] = False
    #: Whether the mean of a few fits predicts far better than any one of them.
    is_unsteady: ClassVar[bool] = False
    default_calibration: ClassVar[Calibration] = "none"

    random_state: int = 0

    @abstractmethod
    def learn(self, sample: Sample, context: Context) -> Fitted:
        """Fit on `sample` as `context` says, changing neither. Unused text columns are ignored."""

    @abstractmethod
    def cost(self, shape: Shape) -> Cost:
        """What one fit on data of this `shape` would take."""

    def reads_text(self) -> bool:
        return False

    def reads_dates(self) -> bool:
        """Whether it derives columns from dates. Otherwise a date is one more number to it."""
        return False

    def pools_levels(self) -> bool:
        """Whether a category's rarest levels are alike to it. Derived columns score each."""
        return not self.reads_dates()

    def bag_is_unseen(self, columns: Sequence[Column]) -> bool:
        """Whether, given these `columns`, no row's label can reach the members that miss it."""
        return True

    def regresses(self) -> bool:
        return False

    def with_exact_names(self, exact: Callable[[str], str]) -> Self:
        """The same, with each column that an option names spelt as `exact` spells it."""

        def respelt(value: Any) -> Any:
            if isinstance(value, list):
                return [respelt(item) for item in value]
            return value.with_exact_names(exact) if isinstance(value, Family) else value

        return replace(self, **{o.name: respelt(getattr(self, o.name)) for o in self.options()})

    def check_columns(self, features: Mapping[str, Outline]) -> None:
        """Refuse an option that names a column or a level which it cannot apply to."""
        for inner in self.nested():
            inner.check_columns(features)

    def keeps_monotone(self) -> bool:
        """Whether it obeys `Sample.monotone`."""
        return False

    def cross_validates(self) -> bool:
        """Whether it tunes itself on folds, which give its report too under `out_of_bag`."""
        return False

    def with_defaults(self) -> Self:
        """The same algorithm, with any option that defaults to other algorithms spelt out."""
        return self

    def suited_to(self, shape: Shape, *, only_text: bool = False) -> Self:
        """The same, with the defaults that data of this `shape`, perhaps `only_text`, gets."""
        return self

    def lighter(self) -> Self:
        """A version that is quicker to fit and leans on the same columns, if there is one."""
        return self

    def count_estimators(self) -> int:
        """The base models in the fitted model: ten bags of a 100-tree forest hold 1,000."""
        return sum(inner.count_estimators() for inner in self.nested()) or 1

    @classmethod
    def options(cls) -> list[Field[Any]]:
        return [option for option in fields(cls) if option.name != "random_state"]

    def nested(self) -> "list[Family]":
        """The algorithms that this one's options hold."""
        values = [getattr(self, option.name) for option in self.options()]
        lists = [value if isinstance(value, list) else [value] for value in values]
        return [item for items in lists for item in items if isinstance(item, Family)]

    def class_options(self) -> dict[str, ClassOption]:
        """Those that are set, by name."""
        return {
            option.name: mark
            for option in self.options()
            if (value := getattr(self, option.name)) and value != option.default
            for mark in get_args(option.type)
            if isinstance(mark, ClassOption)
        }

    def describe(self) -> dict[str, Any]:
        """The request for this algorithm, with every default filled in."""
        filled = self.with_defaults()
        options = {o.name.rstrip("_"): _describe(getattr(filled, o.name)) for o in self.options()}
        return {"name": self.name, **options}

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit on the numbers `X` (NaN is missing), given each row's label `y` and its weight."""
        values, labels = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
        check_classification_targets(labels)
        self.classes_, target = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise BadInput("one_class", "Expected at least two classes, got one class.")
        weights = None
        if sample_weight is not None:
            weights = np.ascontiguousarray(
                _check_sample_weight(
                    sample_weight, values, dtype=np.float64, ensure_non_negative=True
                )
            )
        classes = tuple(map(label_of, self.classes_.tolist()))
        positive = 1 if len(classes) == 2 else None
        # To scikit-learn, a weight is a number of copies.
        features = Features.from_numbers(values)
        sample = Sample(features, target, classes, positive, weights, counted=weights is not None)
        self.scorer_ = self.learn(sample, Context(seed=self.random_state)).scorer
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """For each row of `X`, laid out as in `fit`, a probability for each of `classes_`."""
        check_is_fitted(self)
        values = validate_data(
            self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False
        )
        return self.scorer_.predict(Features.from_numbers(values))

    def predict(self, X: ArrayLike) -> Array:
        """The likeliest label for each row of `X`."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "scorer_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Versatile(Family):
    """Reads texts and dates, and does regression too, as a family that derives columns can."""

    def reads_text(self) -> bool:
        return True

    def reads_dates(self) -> bool:
        return True

    def regresses(self) -> bool:
        return True


class ShardedFamily(Family):
    """Most of its fit is independent members, which workers can share."""

    @abstractmethod
    def members(self) -> int:
        """How many there are. They are numbered from 0."""

    @abstractmethod
    def learn_shard(self, sample: Sample, context: Context, members: range) -> Any:
        """Fit these `members` on `sample`, and return a value that `stored.dump` takes."""

    @abstractmethod
    def merge(self, sample: Sample, context: Context, shards: Sequence[Any]) -> Fitted:
        """Join `shards` of this `sample`, in order. Where they were cut makes no difference."""

    def learn(self, sample: Sample, context: Context) -> Fitted:
        shard = self.learn_shard(sample, context, range(self.members()))
        return self.merge(sample, context, [shard])


class BootstrapFamily(ShardedFamily):
    """An ensemble whose members each miss some rows, which gives out-of-bag predictions."""

    n_estimators: int

    def lighter(self) -> Self:
        lighter = copy(self)
        lighter.n_estimators = math.ceil(self.n_estimators / 10)
        return lighter

    def count_estimators(self) -> int:
        return self.members() * super().count_estimators()


def _describe(value: Any) -> Any:
    if isinstance(value, list):
        return [_describe(item) for item in value]
    return value.describe() if isinstance(value, Family) else value
