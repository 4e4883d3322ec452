"""Finds a model's columns among a request's names, and gathers their cells."""

from collections.abc import Sequence
from difflib import get_close_matches
from operator import itemgetter
from typing import Any

from models.errors import MAX_LISTED, BadInput, Fault
from models.labels import loose_index, loose_key

#: Looking for a near miss is slow, so it looks at this many names, cut to this many characters.
_COMPARED = 200


def find_columns(wanted: Sequence[str], given: Sequence[str], row: int | None = None) -> list[str]:
    """Each wanted column's name in the request: the same, or else alike but for case and spaces."""
    present = set(given)
    spare = loose_index(present.difference(wanted))
    # Two wanted names that are alike cannot both claim one spare name.
    unambiguous = set(loose_index(name for name in wanted if name not in present).values())
    found, absent = [], []
    for name in wanted:
        if name in present:
            found.append(name)
        elif name in unambiguous and loose_key(name) in spare:
            found.append(spare[loose_key(name)])
        else:
            absent.append(name)
    if absent:
        unused = sorted(present.difference(found))[:_COMPARED]
        raise _absent(absent, [name[:_COMPARED] for name in unused], row)
    return found


def columns_of_objects(wanted: Sequence[str], rows: list[Any]) -> list[Sequence[Any]]:
    try:
        return _gather(wanted, rows)
    except (KeyError, TypeError):
        pass
    spellings: dict[tuple[str, ...], list[str]] = {}
    cells = []
    for position, row in enumerate(rows):
        if not isinstance(row, dict):
            raise _bad_row(position, "Expected an object, or a list along with `columns`.")
        given = tuple(row)
        if given not in spellings:
            spellings[given] = find_columns(wanted, given, position)
        cells.append([row[name] for name in spellings[given]])
    return _gather(range(len(wanted)), cells)


def columns_of_lists(
    wanted: Sequence[str], given: Sequence[str], rows: list[Any]
) -> list[Sequence[Any]]:
    places = places_of(given)
    for position, row in enumerate(rows):
        if not isinstance(row, list) or len(row) != len(given):
            raise _bad_row(position, f"Expected a list of {len(given)} cells, one for each column.")
    return _gather([places[name] for name in find_columns(wanted, given)], rows)


def places_of(names: Sequence[str]) -> dict[str, int]:
    places: dict[str, int] = {}
    for place, name in enumerate(names):
        if places.setdefault(name, place) != place:
            message = f"The column '{name[:_COMPARED]}' is named twice. Name it once."
            raise BadInput("repeated_column", message, [Fault(column=name, message=message)])
    return places


def _gather(keys: Sequence[Any], rows: list[Any]) -> list[Sequence[Any]]:
    return [list(map(itemgetter(key), rows)) for key in keys]


def _bad_row(row: int, message: str) -> BadInput:
    return BadInput("invalid_row", f"Row {row}: {message}", [Fault(row=row, message=message)])


def _absent(names: list[str], unused: list[str], row: int | None) -> BadInput:
    faults = []
    for name in names[:MAX_LISTED]:
        nearest = get_close_matches(name[:_COMPARED], unused, 1)
        advice = (
            f"The nearest name is '{nearest[0]}'." if nearest else "Send null if it is unknown."
        )
        fault = Fault(column=name, message=f"The model needs the column '{name}'. {advice}")
        if row is not None:
            fault["row"] = row
        faults.append(fault)
    place = "" if row is None else f"Row {row}: "
    others = f" {len(names) - 1} more are absent too." if len(names) > 1 else ""
    return BadInput("missing_column", f"{place}{faults[0]['message']}{others}", faults)
