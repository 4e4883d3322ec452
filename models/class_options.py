"""The options, shared by several families, that give a number for each class."""

from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from models.core.arrays import Floats
from models.core.errors import BadInput
from models.core.labels import label_of
from models.family import ClassOption, Sample

Priors = Annotated[
    dict[str, Annotated[float, Field(gt=0, lt=1)]] | Literal["equal"] | None,
    Field(description="Each class's share of the population. Default: its share of the rows."),
    ClassOption(shifts=True),
]
ClassWeight = Annotated[
    dict[str, Annotated[float, Field(gt=0, le=1e9)]] | Literal["balanced"] | None,
    Field(description="A weight for each class's rows; `balanced` makes the classes weigh alike."),
    ClassOption(shifts=True),
]


def class_priors(priors: Priors, sample: Sample) -> Floats:
    """Prior probabilities. A class with no rows cannot be learned, and gets 0."""
    totals = sample.class_totals()
    if priors is None:
        return totals / totals.sum()
    shares = np.ones(len(totals)) if priors == "equal" else _stated_priors(priors, sample.classes)
    shares[totals == 0] = 0
    return shares / shares.sum()


def weigh_classes(class_weight: ClassWeight, sample: Sample) -> Floats | None:
    """The row weights times their class's weight; `None` if every row weighs 1."""
    if class_weight is None:
        return sample.weights
    if not sample.classes:
        raise BadInput("invalid_option", "A regression has no classes. Leave out `class_weight`.")
    if class_weight == "balanced":
        totals = sample.class_totals()
        by_class = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
    else:
        by_class = _by_class("class_weight", class_weight, sample.classes, default=1)
    return sample.row_weights() * by_class[sample.target]


def _stated_priors(priors: Mapping[str, float], classes: tuple[str, ...]) -> Floats:
    shares = _by_class("priors", priors, classes, default=0)
    if not shares.all() or abs(shares.sum() - 1) > 0.011:
        raise BadInput(
            "invalid_option",
            f"`priors` needs a probability for each of {list(classes)}, adding up to 1; "
            f"got {dict(priors)}.",
        )
    return shares


def _by_class(
    option: str, given: Mapping[str, float], classes: tuple[str, ...], default: float
) -> Floats:
    numbers = {label_of(label): number for label, number in given.items()}
    if strangers := sorted(numbers.keys() - set(classes)):
        raise BadInput(
            "unknown_class", f"`{option}` names {strangers}, but the classes are {list(classes)}."
        )
    return np.array([numbers.get(label, default) for label in classes], np.float64)
