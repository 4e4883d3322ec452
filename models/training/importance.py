"""Permutation importance (Breiman 2001): the rise in held-out loss when a column is shuffled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from models.core.arrays import Array, Floats, Integers
from models.core.stored import Stored
from models.data.table import Table
from models.training.probing import Change, Predict, compact, predict_changed, spread
from models.training.rows import LabelledRows, strata

#: A wide table's rows are dear to copy, so fewer of its columns are measured.
_MOST_COLUMNS, _MOST_OF_WIDE, WIDE_FROM = 48, 16, 100
#: Fewer rows than this would rank a column by luck.
_FEWEST_ROWS = 500
#: Shuffled rows are scored for each row of the job, within these bounds on their total.
_SCORINGS_A_ROW, _FEWEST_SCORINGS, _MOST_SCORINGS = 1, 6_000, 300_000
_MOST_REPEATS = 20
_SCREENED_ROWS = 16
#: One surely wrong answer must not outweigh all the other rows.
_LEAST_PROBABILITY = 1e-4


@dataclass(frozen=True, eq=False)
class Shuffled(Stored, tag="shuffled"):
    """The mean rise in loss for each of `columns`, over rows of this total `weight`."""

    columns: Integers
    rises: Floats
    weight: float


def scorings_for(table: Table) -> int:
    """How many shuffled rows a job may score, so that they stay a small part of its time."""
    wanted = max(_SCORINGS_A_ROW * len(table), _FEWEST_ROWS * _measured_columns(table))
    return int(np.clip(wanted, _FEWEST_SCORINGS, _MOST_SCORINGS))


def _measured_columns(table: Table) -> int:
    width = len(table.columns)
    return min(width, _MOST_COLUMNS) if width < WIDE_FROM else _MOST_OF_WIDE


def shuffle_columns(
    predict: Predict,
    rows: LabelledRows,
    unseen: Integers,
    scorings: int,
    seed: int,
    likeliest: Sequence[str] = (),
) -> Shuffled | None:
    """Measure a model on the `unseen` of the `rows`, by scoring about so many changed rows.

    The new cells come from those rows too: a training row's id would look known to the model.
    Of too many columns, it takes the first of the `likeliest` if given, and else screens them.
    """
    random = np.random.default_rng(seed)
    unseen = random.permutation(unseen)
    weights = np.ones(len(unseen)) if rows.weights is None else rows.weights[unseen]
    if np.count_nonzero(weights) < 2:
        return None
    width, outputs = _measured_columns(rows.table), len(rows.classes) or 1
    count = min(scorings // (width + 1), _MOST_REPEATS * len(unseen))
    # A rare class holds most of the loss, so it is drawn more often and then counts for less.
    kinds = strata(rows)[unseen]
    sizes = np.sqrt(np.bincount(kinds, weights)[kinds])
    chances = np.divide(weights, sizes, out=np.zeros(len(weights)), where=weights > 0)
    drawn = random.permutation(spread(chances, count))
    donors = random.permutation(spread(weights, count))
    both = compact(rows.table.take(unseen[np.append(drawn, donors)]))
    table, cells = Table(both.columns, both.values[:count]), both.values[count:]

    named = set(likeliest[:width])
    columns = np.flatnonzero([column.name in named for column in table.columns])
    if len(columns) < width:
        columns = _screen(predict, table, outputs)
    changes = _swaps([columns[:0], *columns[:, None]], cells)
    target, shares = rows.target[unseen[drawn]], sizes[drawn] / sizes[drawn].sum()
    losses = np.concatenate(
        [
            (_losses(predictions, target) * shares).sum(axis=1)
            for predictions in predict_changed(predict, table, changes, outputs)
        ]
    )
    return Shuffled(columns, np.nan_to_num(losses[1:] - losses[0]), float(weights.sum()))


def importances(table: Table, measured: Sequence[Shuffled]) -> list[dict[str, Any]]:
    """Every column, with its share of the rises. One that no fit measured has no `rise`."""
    rises, is_measured = np.zeros(len(table.columns)), np.zeros(len(table.columns), bool)
    weight = sum(each.weight for each in measured)
    for each in measured:
        rises[each.columns] += each.rises * (each.weight / weight)
        is_measured[each.columns] = True
    shares = rises.clip(min=0) / (rises.clip(min=0).sum() or 1)
    return [
        {
            "column": table.columns[position].name,
            "importance": float(shares[position]),
            "rise": float(rises[position]) if is_measured[position] else None,
        }
        for position in np.argsort(-rises, kind="stable")
    ]


def _screen(predict: Predict, table: Table, outputs: int) -> Integers:
    """The columns to measure. Of too many, keep the blocks that move the predictions most."""
    columns, most = np.arange(len(table.columns)), _measured_columns(table)
    if len(columns) <= most:
        return columns
    # Rows with unlike predictions trade cells: most others would stay in one leaf of a tree.
    unlike = np.unique(predict(table), axis=0, return_index=True)[1]
    table = table.take(unlike[np.rint(np.linspace(0, len(unlike) - 1, _SCREENED_ROWS)).astype(int)])
    cells = np.roll(table.values, _SCREENED_ROWS // 2, axis=0)
    while len(columns) > most:
        blocks = np.array_split(columns, min(len(columns), 2 * most))
        changes = _swaps([columns[:0], *blocks], cells)
        answers = np.concatenate(list(predict_changed(predict, table, changes, outputs)))
        moves = abs(answers[1:] - answers[0]).sum(axis=(1, 2))
        kept = np.argsort(-moves, kind="stable")[:most]
        columns = np.sort(np.concatenate([blocks[index] for index in kept]))
    return columns


def _swaps(blocks: Sequence[Integers], cells: Floats) -> list[Change]:
    return [(block, cells[:, block]) for block in blocks]


def _losses(predictions: Floats, target: Array) -> Floats:
    """Each row's log loss, or its squared error, for each change."""
    if predictions.shape[2] == 1:
        return (predictions[:, :, 0] - target) ** 2
    return -np.log(predictions[:, np.arange(len(target)), target].clip(min=_LEAST_PROBABILITY))
