"""Settles whether a dataset's weights count rows, or say how rows were sampled."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from app.core.runtime import Runtime
from app.datasets.loading import load_table
from app.datasets.tables import DatasetRow
from app.datasets.words import words_of
from models.core.arrays import Floats
from models.core.errors import BadInput
from models.core.notice import Notice
from models.data.counts import is_tabulated
from models.data.table import Kind

WeightsAre = Annotated[
    Literal["auto", "counts", "sampling"],
    Field(
        description="`counts`: a row stands for that many equal rows. `sampling`: it is one row, "
        "that matters so much. `auto` tells from the table and the column's name."
    ),
]

_COUNT_WORDS = {"freq", "frequency", "count", "counts", "n", "num", "number", "cases"}
#: A column that a table is crossed by repeats its values, and there are few such columns.
_DISTINCT_SHARE, _MOST_FACTORS = 0.75, 30


def check_weights_are(weights_are: WeightsAre, weights: str | None) -> None:
    if weights is None and weights_are != "auto":
        raise BadInput("invalid_option", "`weights_are` needs `weights`. Name that column too.")


def is_named_as_count(name: str) -> bool:
    return not _COUNT_WORDS.isdisjoint(words_of(name))


def holds_counts(runtime: Runtime, dataset: DatasetRow, target: str, weights: str) -> bool:
    """What `auto` comes to. Whole numbers are not enough, as many survey weights are whole."""
    column = next(column for column in dataset.columns if column["name"] == weights)
    if not column.get("whole"):
        return False
    return is_named_as_count(weights) or is_cross_table(runtime, dataset, target, weights)


def is_cross_table(runtime: Runtime, dataset: DatasetRow, target: str, weights: str) -> bool:
    factors: dict[str, Kind] = {
        column["name"]: "number" if column["type"] == "number" else "category"
        for column in dataset.columns
        if column["name"] != weights and column["distinct"] <= _DISTINCT_SHARE * dataset.rows
    }
    if target not in factors or not 1 < len(factors) <= _MOST_FACTORS:
        return False
    values = load_table(runtime, dataset, {target: factors[target]} | factors).values
    return is_tabulated(np.ascontiguousarray(values[:, 1:]), values[:, 0])


def require_whole(counts: Floats, name: str) -> None:
    if len(broken := counts[counts != np.floor(counts)]):
        raise BadInput(
            "invalid_weights",
            f"Counts are whole numbers, but `{name}` holds {broken[0]:g}. "
            "Set `weights_are` to `sampling`.",
        )


def counts_notice(name: str, total: float) -> Notice:
    message = (
        f"Took `{name}` as counts of {total:,.0f} rows in all. "
        "If they are survey weights, set `weights_are` to `sampling`."
    )
    return Notice("weights_are_counts", message, name)
