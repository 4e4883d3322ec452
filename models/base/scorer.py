"""What fitting leaves behind: arrays that turn features into predictions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from models.core.arrays import Floats, Integers
from models.core.stored import Stored
from models.data.table import Features


@dataclass(frozen=True, eq=False)
class Explanation:
    """For each row, `base` plus its contributions is the prediction, on `scale`.

    `base` has shape (n_rows,), and `contributions` has one column for each of `Features.names`.
    `log_odds` is log(p / (1 - p)) of the explained class. `describe` gives, for each row, the
    family's own fields as JSON values. That is slow, and a file has no use for them.
    """

    scale: Literal["log_odds", "probability", "value"]
    base: Floats
    contributions: Floats
    describe: Callable[[], list[dict[str, Any]]] | None = None

    @property
    def details(self) -> list[dict[str, Any]] | None:
        return self.describe() if self.describe else None


class Scorer(Stored, ABC):
    """Reports, requests and batch files all score through this, so they cannot disagree."""

    @abstractmethod
    def predict(self, features: Features) -> Floats:
        """Finite probabilities of shape (n_rows, n_classes); for a regression, (n_rows, 1).

        `features` has the columns that it was fitted on. No row's answer depends on another row.
        """

    @abstractmethod
    def explain(
        self, features: Features, explained: Integers, classes: tuple[str, ...]
    ) -> Explanation:
        """Split among `features` each row's prediction for `explained`, its place in `classes`."""

    @abstractmethod
    def check(self, features: Features, outputs: int) -> None:
        """Raise `DamagedArtifact` unless it is safe to run on such `features`, for `outputs`."""
