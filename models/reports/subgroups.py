"""A report's metrics again, for the rows of each level of some columns."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from models.core.arrays import Integers
from models.core.labels import label_of
from models.data.table import Column, Table
from models.reports.classification import Classification
from models.reports.held_out import HeldOut, Subgroups
from models.reports.metrics import regression_errors

#: A subgroup is small below this many independent rows, or this many of either of two classes.
ENOUGH_ROWS = 30
ENOUGH_OF_A_CLASS = 10
#: A column of more different numbers is cut at the quartiles.
MOST_PLAIN_NUMBERS = 20
QUARTERS = (0.25, 0.5, 0.75)


def split_by(table: Table) -> Subgroups:
    """Each column's levels. Those of numbers are the values themselves, or else ranges."""
    columns, positions = zip(*(_levels(table, at) for at in range(len(table.columns))), strict=True)
    return Subgroups.of(columns, positions)


def _levels(table: Table, at: int) -> tuple[Column, Integers]:
    column, cells = table.columns[at], table.values[:, at]
    if column.kind != "number":
        return column, table.positions(at)
    is_missing = np.isnan(cells)
    edges = np.unique(cells[~is_missing])
    if len(edges) <= MOST_PLAIN_NUMBERS:
        levels = [label_of(value) for value in edges.tolist()]
    else:
        quartiles = np.quantile(cells[~is_missing], QUARTERS, method="inverted_cdf")
        # Where the greatest value fills a quarter, it gets a range to itself.
        tops = np.unique(np.searchsorted(edges[:-2], quartiles))
        edges = np.array([_shortest(*edges[top : top + 2].tolist()) for top in tops])
        cuts = [label_of(edge) for edge in edges.tolist()]
        levels = [f"<= {cuts[0]}", *(f"({a}, {b}]" for a, b in pairwise(cuts)), f"> {cuts[-1]}"]
    positions = np.where(is_missing, len(levels), np.searchsorted(edges, cells))
    return Column(column.name, "category", tuple(levels)), positions


def _shortest(low: float, high: float) -> float:
    """A number of few decimals that is at least `low`, and below `high`.

    >>> _shortest(25.0, 26.0), _shortest(41.793292, 41.8125)
    (25.0, 41.8)
    """
    rounded = (round(near, places) for places in range(16) for near in (low, low / 2 + high / 2))
    return next((number for number in rounded if low <= number < high), low)


def report_subgroups(
    held_out: HeldOut, subgroups: Subgroups, threshold: float | None
) -> list[dict[str, Any]]:
    """One entry for each level that has rows. That of the missing cells is `None`, and last."""
    whole, entries = replace(held_out, subgroups=None), []
    for column, positions in zip(subgroups.columns, subgroups.positions.T, strict=True):
        ends = np.cumsum(np.bincount(positions, minlength=len(column.levels) + 1))
        by_level = np.split(np.argsort(positions, kind="stable"), ends[:-1])
        entries += [
            {"column": column.name, "level": level, **_measure(whole.take(rows), threshold)}
            for level, rows in zip((*column.levels, None), by_level, strict=True)
            if len(rows)
        ]
    return entries


def _measure(part: HeldOut, threshold: float | None) -> dict[str, Any]:
    if part.groups is not None:
        # One group alone, such as one hospital, is described by its rows.
        groups = np.unique(part.groups, return_inverse=True)[1]
        part = replace(part, groups=groups if groups.any() else None)
    if part.classes:
        metrics = Classification(part, threshold, is_subgroup=True).metrics
    else:
        metrics = regression_errors(part.actual, part.predictions[:, 0], part.weights)
    return {"rows": len(part), "small": _is_small(part), "metrics": metrics}


def _is_small(part: HeldOut) -> bool:
    if part.units.effective(np.ones(len(part), np.bool_)) < ENOUGH_ROWS - 0.5:
        return True
    sides = () if part.positive is None else (0, 1)
    return any(part.units.effective(part.actual == k) < ENOUGH_OF_A_CLASS - 0.5 for k in sides)
