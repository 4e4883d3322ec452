"""Checks that a request's `monotone` can be promised."""

from collections.abc import Mapping

from app.training.columns import ColumnIndex, Profile
from app.training.options import invalid_option, names_of
from app.training.schemas import TrainingRequest
from models.data.table import Kind
from models.family import Family


def settle_monotone(
    request: TrainingRequest,
    family: Family,
    columns: ColumnIndex,
    target: Profile,
    kinds: Mapping[str, Kind],
) -> dict[str, int]:
    """Each constrained feature's direction, by its exact name."""
    asked = {name: direction for name, direction in request.monotone.items() if direction}
    if asked and not family.keeps_monotone():
        able = names_of(lambda other: other.keeps_monotone())
        raise invalid_option(f"This `{family.name}` cannot promise `monotone`. Use {able}.")
    if asked and request.task == "classification" and target["distinct"] > 2:
        raise invalid_option(
            f"`monotone` needs two classes or a regression, but `{target['name']}` has "
            f"{target['distinct']} classes. Leave it out."
        )
    settled: dict[str, int] = {}
    for name, direction in asked.items():
        exact = columns[name]["name"]
        if (kind := kinds.get(exact)) != "number":
            found = f"is of type `{kind}`" if kind else "is not one of the features"
            raise invalid_option(f"`monotone` needs features of numbers, but `{exact}` {found}.")
        if settled.setdefault(exact, direction) != direction:
            raise invalid_option(f"`monotone` gives `{exact}` both directions. Keep one.")
    return settled
