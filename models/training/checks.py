"""Warnings that a report may not mean what it seems to."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from models.core.arrays import Array, Floats, Integers
from models.core.notice import Notice
from models.data.duplicates import Hashes, hash_rows
from models.data.encoder import MAX_LEVELS, POOLED_LEVEL, Encoder
from models.derived.derivation import derive
from models.family import Context
from models.reports.fingerprints import about_copies, as_in_training, count_copies
from models.training.rows import LabelledRows, strata

#: A column is judged on about this many rows, drawn alike from each class.
_SAMPLE_ROWS = 2_000
#: A giveaway leaves at most this share of the disagreement that chance gives.
_GIVEAWAY = 0.05
_GIVEAWAY_VARIANCE = 0.01
#: With fewer disagreeing neighbours expected by chance, luck could pass for a giveaway.
_ENOUGH_CHANCES = 10
_MOST_GIVEAWAYS = 10
#: A column that fewer rows have moves a report little, and could sort them by luck.
_FILLED_SHARE = 0.25
#: A date is one class's own if at least this many sampled rows have it.
_ENOUGH_DATED = 30


def giveaways(rows: LabelledRows) -> list[Notice]:
    """Name the columns in which rows with neighbouring values nearly always share their target."""
    sample = rows.take(_balanced_sample(rows))
    found = [
        column.name
        for column, cells in zip(sample.table.columns, sample.table.values.T, strict=True)
        if column.kind != "text"
        and _gives_away(cells, column.kind == "number", sample.target, bool(rows.classes))
    ]
    found = list(dict.fromkeys([*found, *_derived_giveaways(sample)]))
    message = (
        "This column alone all but determines the target. If it is known only after the outcome, "
        "the report is too good to be true: add it to `exclude`."
    )
    notices = {name: Notice("giveaway", f"`{name}`: {message}", name) for name in found}
    return list((_dates_of_one_class(sample) | notices).values())[:_MOST_GIVEAWAYS]


def _derived_giveaways(rows: LabelledRows) -> Iterator[str]:
    """The dates and texts from which trees would derive a giveaway, such as an hour or a score."""
    read = [at for at, c in enumerate(rows.table.columns) if c.is_date or c.kind == "text"]
    if not read or len(rows) < _ENOUGH_CHANCES:
        return
    rows = replace(rows, table=rows.table.select(read), times=None)
    sample = rows.encoded(Encoder.learn(rows.table))
    derivation, derived = derive(sample, Context())
    sources, has_classes = derivation.sources(sample.features), bool(rows.classes)
    for source, name in enumerate(sample.features.names):
        columns = derived.features.values[:, sources == source].T
        tried = [(cells, True) for cells in columns]
        if source >= len(sample.features.columns) and len(rows.classes) > 2:
            tried = [(columns[:-1].argmax(axis=0).astype(float), False), tried[-1]]
        if any(_gives_away(*cells, rows.target, has_classes) for cells in tried):
            yield name


def _dates_of_one_class(rows: LabelledRows) -> dict[str, Notice]:
    """Such as a closing date. It gives its own rows away, however many of the class lack it."""
    notices = {}
    for column, cells in zip(rows.table.columns, rows.table.values.T, strict=True):
        if not column.is_date or not rows.classes:
            continue
        dated = np.bincount(rows.target[~np.isnan(cells)], minlength=1)
        by_chance = dated.sum() * np.mean(rows.target != dated.argmax())
        others = dated.sum() - dated.max()
        if dated.sum() >= _ENOUGH_DATED and others < _GIVEAWAY * (by_chance - _ENOUGH_CHANCES):
            message = (
                f"`{column.name}`: Hardly any row has this date unless its class is "
                f"{rows.classes[dated.argmax()]!r}. If it is known only after the outcome, the "
                "report is too good to be true: add it to `exclude`."
            )
            notices[column.name] = Notice("giveaway", message, column.name)
    return notices


def _balanced_sample(rows: LabelledRows) -> Integers:
    random, kinds = np.random.default_rng(0), strata(rows)
    sizes = np.bincount(kinds)
    wanted = max(_SAMPLE_ROWS // len(sizes), 20)
    drawn = np.flatnonzero(random.random(len(rows), np.float32) < (wanted / sizes.clip(1))[kinds])
    drawn = random.permutation(drawn)
    if rows.groups is not None:
        # Copies agree in every column, which would make each column look like a giveaway.
        hashes = hash_rows(rows.table.values[drawn]).view(np.int64)
        keys = np.column_stack([rows.groups[drawn], hashes])
        drawn = drawn[np.sort(np.unique(keys, axis=0, return_index=True)[1])]
    return drawn


def _gives_away(cells: Floats, is_ordered: bool, target: Array, has_classes: bool) -> bool:
    """On all rows, or on those that have a value."""
    known = ~np.isnan(cells)
    if _sorts_target(np.where(known, cells, np.inf), is_ordered, target, has_classes):
        return True
    has_enough = len(cells) > int(known.sum()) >= _FILLED_SHARE * len(cells)
    return has_enough and _sorts_target(cells[known], is_ordered, target[known], has_classes)


def _sorts_target(cells: Floats, is_ordered: bool, target: Array, has_classes: bool) -> bool:
    ordered = np.sort(cells)
    ties = ordered[1:] == ordered[:-1]
    # The quicker sort leaves ties in an order that depends on the processor.
    steps = np.diff(target[np.argsort(cells, kind="stable" if ties.any() else None)])
    if not is_ordered:
        steps = steps[ties]
    if 2 * len(steps) < len(cells) or len(steps) < _ENOUGH_CHANCES:
        return False
    if not has_classes:
        enough = len(steps) >= 2 * _ENOUGH_CHANCES
        return enough and bool(np.mean(steps**2) < _GIVEAWAY_VARIANCE * 2 * target.var())
    shares = np.bincount(target) / len(target)
    by_chance = len(steps) * (1 - shares @ shares)
    boundaries = np.count_nonzero(shares) - 1 if is_ordered else 0
    changes = np.count_nonzero(steps) - boundaries
    return bool(by_chance - boundaries >= _ENOUGH_CHANCES and changes <= _GIVEAWAY * by_chance)


def shared_rows(training: Hashes, test: LabelledRows, encoder: Encoder) -> list[Notice]:
    shared = count_copies(training, as_in_training(test.table, encoder))
    return about_copies(training, shared, len(test), "the model")


def never_left_out(rows: int, method: str) -> list[Notice]:
    option = "n_estimators" if method == "out_of_bag" else "resamples"
    message = (
        f"The report leaves out {rows:,} rows that every resample drew, or drew a copy of. "
        f"Raise `{option}`, or use the method `cross_validation`."
    )
    return [Notice("rows_not_tested", message)] if rows else []


def pooled_levels(encoder: Encoder) -> list[Notice]:
    return [
        Notice(
            "levels_pooled",
            f"`{known.name}` keeps its {MAX_LEVELS - 1} commonest values. "
            f"The other {len(known.pooled):,} share the level `{POOLED_LEVEL}`.",
            known.name,
        )
        for known in encoder.inputs
        if known.pooled
    ]
