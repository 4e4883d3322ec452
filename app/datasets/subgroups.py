"""The columns of `by`: checked from a dataset's profile, and then read as levels."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from app.core.runtime import Runtime
from app.datasets.loading import load_table
from app.datasets.service import column
from app.datasets.tables import DatasetRow
from models.core.errors import BadInput
from models.data.table import Kind
from models.reports.held_out import Subgroups
from models.reports.subgroups import MOST_PLAIN_NUMBERS, QUARTERS, split_by

MAX_COLUMNS = 10
MAX_SUBGROUPS = 200

By = Annotated[
    list[str],
    Field(
        max_length=MAX_COLUMNS,
        description="Columns, features or not, for whose levels the report gives `subgroups`.",
    ),
]


def check_by(
    dataset: DatasetRow, asked: Sequence[str], target: str | None, types: Mapping[str, Kind]
) -> list[str]:
    """The columns' names as the dataset spells them, each once."""
    profiles = [column(dataset, name) for name in asked]
    levels = {profile["name"]: _most_levels(profile, types) for profile in profiles}
    if target in levels:
        raise BadInput("invalid_column", f"`{target}` is the target. Take it out of `by`.")
    if sum(levels.values()) > MAX_SUBGROUPS:
        widest = max(levels, key=levels.__getitem__)
        raise BadInput(
            "too_many_subgroups",
            f"`by` would give {sum(levels.values()):,} subgroups, {levels[widest]:,} of them from "
            f"`{widest}`; the limit is {MAX_SUBGROUPS}. Use fewer columns, or coarser ones.",
        )
    return list(levels)


def load_subgroups(
    runtime: Runtime,
    dataset: DatasetRow,
    names: Sequence[str],
    types: Mapping[str, Kind],
) -> Subgroups | None:
    kinds = {name: _kind(column(dataset, name), types) for name in names}
    return split_by(load_table(runtime, dataset, kinds)) if kinds else None


def _kind(profile: dict[str, Any], types: Mapping[str, Kind]) -> Kind:
    is_number = profile["type"] == types.get(profile["name"], "number") == "number"
    return "number" if is_number else "category"


def _most_levels(profile: dict[str, Any], types: Mapping[str, Kind]) -> int:
    is_cut = _kind(profile, types) == "number" and profile["distinct"] > MOST_PLAIN_NUMBERS
    return len(QUARTERS) + 1 if is_cut else profile["distinct"]
