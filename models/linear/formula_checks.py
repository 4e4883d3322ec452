"""Whether the columns that a formula names can be used as it asks."""

from collections.abc import Mapping, Sequence

from models.core.errors import BadInput
from models.core.labels import loose_index, loose_key
from models.core.notice import listing
from models.data.encoder import MAX_LEVELS
from models.family import Outline
from models.linear.expansion import FEWEST_KNOTS

#: Each term of an interaction is a column of its own, as long as the table.
MAX_PRODUCTS = 500


def check_formula(
    features: Mapping[str, Outline],
    splines: Sequence[str],
    interactions: Sequence[Sequence[str]],
    reference: Mapping[str, str],
) -> None:
    for name in splines:
        column = _find(features, name, "splines", "number", "date")
        if column.distinct < FEWEST_KNOTS:
            raise _invalid(
                f"A spline needs {FEWEST_KNOTS} distinct values, and `{name}` has "
                f"{column.distinct}. Leave it out of `splines`."
            )
    if len(set(splines)) < len(splines):
        raise _invalid("`splines` names a column twice.")
    if len({frozenset(pair) for pair in interactions}) < len(interactions):
        raise _invalid("`interactions` names a pair twice.")
    products = sum(_count_products(features, *pair) for pair in interactions)
    if products > MAX_PRODUCTS:
        raise _invalid(
            f"`interactions` would add {products:,} terms, and the limit is {MAX_PRODUCTS}. "
            "Leave out a pair, or use `gradient_boosting`, which finds interactions itself."
        )
    for name, level in reference.items():
        levels = _find(features, name, "reference", "category").levels
        if levels is not None and find_level(levels, level) is None:
            raise _invalid(f"`reference` names {level!r}, but `{name}` has {listing(levels)}.")


def find_level(levels: Sequence[str], asked: str) -> int | None:
    """The position of the level that is spelt so, or that `asked` can only mean."""
    level = asked if asked in levels else loose_index(levels).get(loose_key(asked))
    return None if level is None else levels.index(level)


def _count_products(features: Mapping[str, Outline], first: str, second: str) -> int:
    if first == second:
        raise _invalid(f"`interactions` pairs `{first}` with itself. To bend it, use `splines`.")
    products = 1
    for name in first, second:
        column = _find(features, name, "interactions", "number", "date", "category")
        products *= min(column.distinct, MAX_LEVELS) - 1 if column.kind == "category" else 1
    return products


def _find(features: Mapping[str, Outline], name: str, option: str, *kinds: str) -> Outline:
    if name not in features:
        raise _invalid(f"`{option}` names `{name}`, but the features are {listing([*features])}.")
    if features[name].kind not in kinds:
        raise _invalid(
            f"`{option}` cannot take `{name}`, which is read as a {features[name].kind} column. "
            f"Leave it out, or make it a `{kinds[0]}` in `types`."
        )
    return features[name]


def _invalid(detail: str) -> BadInput:
    return BadInput("invalid_option", detail)
