"""Partial dependence (Friedman 2001): the mean prediction as one column is set to each value.

A summary goes wherever its model does, so it holds no row: numbers are rounded and keep clear of
the extremes, and every level, word and mean stands for several rows.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from models.base.model import Model
from models.core.arrays import Array, Floats, Integers
from models.core.dates import DAY, spell_date
from models.data.table import Column, Table
from models.training.importance import WIDE_FROM
from models.training.probing import Change, compact, predict_changed, spread
from models.training.rows import LabelledRows

MOST_EFFECTS = 6
#: No value is shown that rests on fewer rows.
FEWEST_ROWS = 5
_MOST_VALUES = 12
_EVEN_STEPS = 8
_MOST_REGIONS, _REGION_STEPS = 8, 25
_TAIL = 0.002
_SAMPLED_ROWS, _COMMON_WORDS = 10_000, 1_000
#: The mean is over one row in so many, within these bounds, picked from ten times as many.
_ROWS_A_MEAN_ROW, _FEWEST_MEAN_ROWS, _MOST_MEAN_ROWS, _POOL = 300, 40, 400, 10


def describe_effects(
    model: Model, rows: LabelledRows, names: Sequence[str], seed: int
) -> dict[str, Any]:
    """For the first few of the named columns that have values to show; and for two at once."""
    count = int(np.clip(len(rows) // _ROWS_A_MEAN_ROW, _FEWEST_MEAN_ROWS, _MOST_MEAN_ROWS))
    order = np.random.default_rng(seed).choice(len(rows), min(len(rows), _SAMPLED_ROWS), False)
    rows = rows.take(order if rows.weights is None else order[rows.weights[order] > 0])
    if len(rows) < 2 * FEWEST_ROWS:
        return {"effects": []}
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights / rows.weights.max()
    rows = replace(rows, weights=weights)
    background, shares = _background(model, rows.table, weights, count)
    positions = {column.name: position for position, column in enumerate(rows.table.columns)}
    names = names[: MOST_EFFECTS if len(positions) < WIDE_FROM else MOST_EFFECTS // 2]
    found = [_effect(model, rows, positions[name], background, shares) for name in names]
    effects = list(filter(None, found))
    pair = {positions[e["column"]]: e["values"] for e in effects if e["kind"] == "number"}
    if len(pair) < 2 or not 0 < len(rows.classes) <= _MOST_REGIONS:
        return {"effects": effects}
    regions = _regions(model, rows, dict(islice(pair.items(), 2)), _typical(background))
    return {"effects": effects, "regions": regions}


def _background(model: Model, table: Table, weights: Floats, count: int) -> tuple[Table, Floats]:
    """The rows to average over, and their shares. Drawn evenly by prediction, few will do."""
    if len(table) <= 2 * count:
        return compact(table), weights / weights.sum()
    pool = np.arange(len(table))[: _POOL * count]
    predictions = model.predict(compact(table.take(pool)))
    order = np.lexsort((predictions.max(axis=1), predictions.argmax(axis=1)))
    return compact(table.take(order[spread(weights[order], count)])), np.full(count, 1 / count)


def _effect(
    model: Model, rows: LabelledRows, position: int, background: Table, shares: Floats
) -> dict[str, Any] | None:
    column, cells = rows.table.columns[position], rows.table.values[:, position]
    values: list[Any]
    observed = {}
    if column.kind == "number":
        grid = _grid(cells[~np.isnan(cells)], column)
        values = _spelt(grid, column)
        observed = {"observed": _observed(rows, position, grid)} if len(grid) else {}
    else:
        values = _levels(rows, position) if column.kind == "category" else _words(rows, position)
        grid, columns = np.arange(len(values), dtype=float), list(background.columns)
        columns[position] = Column(column.name, column.kind, tuple(values))
        background = replace(background, columns=tuple(columns))
    if len(values) < 2:
        return None
    changes: list[Change] = [(position, value) for value in grid.tolist()]
    answers = predict_changed(model.predict, background, changes, len(rows.classes) or 1)
    means = np.concatenate([shares @ predictions for predictions in answers])
    kind = "date" if column.is_date else column.kind
    return {"column": column.name, "kind": kind, "values": values, **_told(means, rows), **observed}


def _regions(
    model: Model, rows: LabelledRows, pair: dict[int, list[float]], typical: Table
) -> dict[str, Any]:
    """Predictions over the span of two columns' values, the second changing faster."""
    positions = list(pair)
    axes = [np.linspace(values[0], values[-1], _REGION_STEPS) for values in pair.values()]
    grid = typical.take(np.zeros(_REGION_STEPS**2, np.int64))
    grid.values[:, positions] = np.dstack(np.meshgrid(*axes, indexing="ij")).reshape(-1, 2)
    cells = rows.table.values[:, positions]
    assert rows.weights is not None
    weights = rows.weights * ~np.isnan(cells).any(axis=1)
    centres = {
        label: np.average(np.nan_to_num(cells), axis=0, weights=own).tolist()
        for code, label in enumerate(rows.classes)
        if np.count_nonzero(own := weights * (rows.target == code)) >= FEWEST_ROWS
    }
    return {
        "columns": [rows.table.columns[position].name for position in positions],
        "values": [axis.tolist() for axis in axes],
        "centres": centres,
        **_told(model.predict(grid), rows),
    }


def _typical(table: Table) -> Table:
    """One row of each number's median and each category's commonest level, with no text."""
    present = np.count_nonzero(~np.isnan(table.values), axis=0)
    cells = np.sort(table.values, axis=0)[present // 2, np.arange(len(present))]
    for position, column in enumerate(table.columns):
        if column.kind != "number":
            commonest = np.bincount(table.positions(position)).argmax()
            is_known = column.kind == "category" and commonest < len(column.levels)
            cells[position] = commonest if is_known else np.nan
    return replace(table, values=cells[None])


def _grid(cells: Floats, column: Column) -> Floats:
    """A few common values; or else quantiles, for where rows are, and even steps, for the tails."""
    cells = np.sort(cells)
    values, counts = np.unique(cells, return_counts=True)
    if len(values) <= _MOST_VALUES or len(cells) < 2 * FEWEST_ROWS:
        return values[counts >= FEWEST_ROWS]
    tail = max(FEWEST_ROWS - 1, int(_TAIL * len(cells)))
    inner = cells[tail:-tail]
    if not 0 < inner[-1] - inner[0] < np.inf:
        return inner[:0]
    even = np.linspace(inner[0], inner[-1], _EVEN_STEPS + 1)
    quantiles = inner[(np.arange(0.5, _EVEN_STEPS) * len(inner) / _EVEN_STEPS).astype(int)]
    middle = quantiles[-1] - quantiles[0] or even[1] - even[0]
    if column.is_date:
        step = DAY if middle > _MOST_VALUES * DAY else 60
        return np.unique(np.append(even, quantiles) // step * step)
    digits = -int(np.floor(np.log10(middle / _EVEN_STEPS)))
    digits = min(digits, 0) if (values == values.round()).all() else digits
    return np.unique([round(value, digits) + 0.0 for value in np.append(even, quantiles).tolist()])


def _spelt(grid: Floats, column: Column) -> list[Any]:
    return list(map(spell_date, grid)) if column.is_date else grid.tolist()


def _levels(rows: LabelledRows, position: int) -> list[str]:
    levels = rows.table.columns[position].levels
    counts = np.bincount(rows.table.positions(position), minlength=len(levels) + 1)[:-1]
    return [levels[code] for code in np.sort(_largest(counts, counts))]


def _words(rows: LabelledRows, position: int) -> list[str]:
    """Those that go most with the target. Each is then scored as if it were the whole text."""
    tokens, counts = rows.table.columns[position].word_counts
    present = np.flatnonzero(~np.isnan(rows.table.values[:, position]))
    holds = counts[rows.table.positions(position)[present]].sign()
    common = np.argsort(-holds.sum(axis=0), kind="stable")[:_COMMON_WORDS]
    holds = holds[:, common]
    outcomes = _outcomes(rows)[present]
    leanings = abs(holds.T @ (outcomes - outcomes.sum(axis=0) / max(len(present), 1))).max(axis=1)
    holders = holds.sum(axis=0)
    telling = _largest(leanings / np.sqrt(holders.clip(min=1)), holders)
    return [tokens[index] for index in common[telling]]


def _largest(sizes: Array, counts: Integers) -> Integers:
    common = np.flatnonzero(counts >= FEWEST_ROWS)
    return common[np.argsort(-sizes[common], kind="stable")[:_MOST_VALUES]]


def _outcomes(rows: LabelledRows) -> Floats:
    """The target in the shape of predictions."""
    if not rows.classes:
        return rows.target[:, None]
    return (rows.target[:, None] == np.arange(len(rows.classes))).astype(float)


def _observed(rows: LabelledRows, position: int, grid: Floats) -> dict[str, Any]:
    """The mean outcome of the rows nearest to each value, where they are enough."""
    assert rows.weights is not None
    cells = rows.table.values[:, position]
    nearest = np.where(
        np.isnan(cells), len(grid), np.searchsorted(grid[1:] / 2 + grid[:-1] / 2, cells)
    )
    counts = np.bincount(nearest, minlength=len(grid))[: len(grid)]
    shown = np.flatnonzero(counts >= FEWEST_ROWS)
    members = (nearest == shown[:, None]) * rows.weights
    means = members @ _outcomes(rows) / members.sum(axis=1, keepdims=True)
    values = _spelt(grid[shown], rows.table.columns[position])
    return {"values": values, "rows": counts[shown].tolist(), **_told(means, rows)}


def _told(means: Floats, rows: LabelledRows) -> dict[str, Any]:
    """For each value: a prediction, the positive class's probability, or each class's."""
    if not rows.classes:
        return {"predictions": means[:, 0].tolist()}
    if rows.positive is not None:
        return {"probabilities": means[:, rows.positive].tolist()}
    return {"probabilities": dict(zip(rows.classes, means.T.tolist(), strict=True))}
