"""Gathers the cells of a model's columns from a request's rows."""

from collections.abc import Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any

from app.reading.cells import quoted
from app.reading.names import find_name, match_names
from models.core.errors import BadInput, Fault


def columns_of_objects(wanted: Sequence[str], rows: list[Any]) -> list[list[Any]]:
    try:
        return _gather(wanted, rows)
    except (KeyError, TypeError):
        return _gather_loosely(wanted, rows)


def _gather_loosely(wanted: Sequence[str], rows: list[Any]) -> list[list[Any]]:
    """Match names in spite of their spelling, or say which row is at fault."""
    spellings: dict[frozenset[str], list[str]] = {}
    cells = []
    for position, row in enumerate(rows):
        if not isinstance(row, dict):
            raise _bad_row(position, "Expected an object, or a list along with `columns`.")
        given = frozenset(row)
        if given not in spellings:
            spellings[given] = _names_in_row(wanted, list(row), position)
        cells.append([row[name] for name in spellings[given]])
    return _gather(range(len(wanted)), cells)


def columns_of_lists(
    wanted: Sequence[str], given: Sequence[str], rows: list[Any]
) -> list[list[Any]]:
    for position, row in enumerate(rows):
        if not isinstance(row, list) or len(row) != len(given):
            raise _bad_row(position, f"Expected a list of {len(given)} cells, one for each column.")
    return _gather(places_of(wanted, given), rows)


def optional_column(name: str, given: Sequence[str] | None, rows: list[Any]) -> list[Any]:
    """From objects, or lists of `given`, that have been read without fault. None where absent."""
    if given is not None:
        place = find_name(name, given)
        return [None if place is None else row[place] for row in rows]
    with suppress(KeyError):
        return list(map(itemgetter(name), rows))
    places = {names: find_name(name, names) for names in set(map(tuple, rows))}
    spellings = {names: None if at is None else names[at] for names, at in places.items()}
    return [row.get(spellings[tuple(row)]) for row in rows]


def places_of(wanted: Sequence[str], given: Sequence[str]) -> list[int]:
    """Where each wanted column is among names that must all differ."""
    places: dict[str, int] = {}
    for place, name in enumerate(given):
        if places.setdefault(name, place) != place:
            message = f"The column {quoted(name)} is named twice. Name it once."
            raise BadInput("repeated_column", message, [Fault(column=name, message=message)])
    with suppress(KeyError):
        return [places[name] for name in wanted]
    return match_names(wanted, given)


def _names_in_row(wanted: Sequence[str], given: list[str], row: int) -> list[str]:
    try:
        return [given[place] for place in places_of(wanted, given)]
    except BadInput as error:
        faults = [fault | {"row": row} for fault in error.faults]
        detail = f"Row {row}: {error.detail} Send null for a value that is unknown."
        raise BadInput(error.code, detail, faults) from None


def _gather(keys: Sequence[Any], rows: list[Any]) -> list[list[Any]]:
    return [list(map(itemgetter(key), rows)) for key in keys]


def _bad_row(row: int, message: str) -> BadInput:
    return BadInput("invalid_row", f"Row {row}: {message}", [Fault(row=row, message=message)])
