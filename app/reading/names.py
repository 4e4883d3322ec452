"""Finds the columns that a model wants among those that a table has."""

import difflib
from collections.abc import Iterable, Sequence

from app.reading.cells import listed, quoted
from models.core.errors import MAX_LISTED, BadInput, Fault
from models.core.labels import loose_index, loose_key, normalized

#: Comparing names takes quadratic time, and a request can hold a million.
_MOST_COMPARED = 500
_LETTERS_COMPARED = 64


def match_names(wanted: Iterable[str], names: Sequence[str]) -> list[int]:
    """The position of each wanted name: exact, else in spite of case and outer spaces."""
    wanted = list(wanted)
    positions = {name: position for position, name in enumerate(names)}
    loose, unambiguous = loose_index(names), set(loose_index(wanted).values())

    def match(name: str) -> str | None:
        if name in positions:
            return name
        return loose.get(loose_key(normalized(name))) if name in unambiguous else None

    found = [match(name) for name in wanted]
    absent = [name for name, matched in zip(wanted, found, strict=True) if matched is None]
    if absent:
        taken = set(found)
        spare = [name for name in names if name not in taken][:_MOST_COMPARED]
        faults = [_absence(name, spare) for name in absent[:MAX_LISTED]]
        detail = (
            f"{faults[0]['message']} The table has {listed(names, MAX_LISTED) or 'no columns'}."
        )
        raise BadInput("missing_column", detail, faults)
    return [positions[name] for name in found if name is not None]


def find_name(wanted: str, names: Sequence[str]) -> int | None:
    """As `match_names`, for one name that may be absent."""
    name = wanted if wanted in names else loose_index(names).get(loose_key(normalized(wanted)))
    return None if name is None else names.index(name)


def with_invented_names(names: Sequence[str]) -> list[str]:
    """A column with no name is called by its position.

    >>> with_invented_names(["column_2", "", ""])
    ['column_2', 'column_2_', 'column_3']
    """
    taken = set(names)

    def invent(position: int) -> str:
        name = f"column_{position}"
        while name in taken:
            name += "_"
        return name

    return [name or invent(position) for position, name in enumerate(names, 1)]


def _absence(name: str, spare: Sequence[str]) -> Fault:
    starts = {other[:_LETTERS_COMPARED]: other for other in spare}
    nearest = difflib.get_close_matches(name[:_LETTERS_COMPARED], starts, 1)
    hint = f" The nearest is {quoted(starts[nearest[0]])}." if nearest else ""
    return {"column": name, "message": f"There is no column {quoted(name)}.{hint}"}
