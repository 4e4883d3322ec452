"""How a model that reads a date does on later dates, which are all that it meets when it serves."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from models.core.arrays import Floats, Integers
from models.core.dates import spell_date
from models.core.notice import Notice
from models.data.splits import Split
from models.reports.delong import difference_test, paired_test, place
from models.reports.held_out import HeldOut
from models.training.pooling import Tested, pool
from models.training.rows import LabelledRows
from models.training.unseen_ids import brief_report, headline

#: The share of the rows to fit on, which is that of the usual five folds.
_EARLIER = 0.8
_FEWEST_ROWS = 30
#: A date that many rows lack marks an event, and a birth says nothing of when a row arose.
_LEAST_KNOWN = 0.9
_BIRTH = re.compile(r"birth|born|(?<![a-z])dob(?![a-z])", re.IGNORECASE)
#: To be clearly worse, the squared error rises by this share, and by this many standard errors.
_CLEAR_RISE, _CLEAR_ERRORS = 0.05, 2.5
#: Or the AUC falls by this much, and by a one-sided test at 5%.
_CLEAR_FALL, _TWO_SIDED_P = 0.01, 0.1


class TimeFold(NamedTuple):
    column: str
    start: float
    split: Split


def time_folds(rows: LabelledRows) -> list[TimeFold]:
    """One split by the date feature with the latest values, or none. Undated rows are fitted on."""
    dates = {
        column.name: rows.table.values[:, position]
        for position, column in enumerate(rows.table.columns)
        if column.is_date and not _BIRTH.search(column.name)
    }
    known = [name for name, cells in dates.items() if np.isfinite(cells).mean() >= _LEAST_KNOWN]
    if not known or rows.times is not None:
        return []
    name = max(known, key=lambda name: np.nanmedian(dates[name]))
    last = np.nanquantile(dates[name], _EARLIER, method="lower")
    is_later = dates[name] > last if last < np.nanmax(dates[name]) else dates[name] == last
    train, test = Split.holding_out(is_later)
    if rows.groups is not None:
        test = test[~np.isin(rows.groups[test], rows.groups[train])]
    if not _FEWEST_ROWS <= len(test) <= len(train):
        return []
    return [TimeFold(name, dates[name][test].min(), Split(train, test))]


def with_time_order(
    held_out: HeldOut, fits: Sequence[Tested], rows: LabelledRows, fold: TimeFold, later: Tested
) -> tuple[HeldOut, list[Notice]]:
    """`held_out`, pooled from the `fits`, with the figure of the `later` rows; or those instead."""
    by_rule = held_out.thresholds is not None
    in_order = replace(pool("holdout", rows, [later], by_rule, 0), refitted=True)
    tested = np.unique(np.concatenate([fit.rows for fit in fits]))
    is_worse = _errs_more(rows, fits, later) or _ranks_worse(held_out, tested, later)
    leads = is_worse and bool(np.ptp(in_order.actual))
    figure: dict[str, Any] = {
        "column": fold.column,
        "start": spell_date(fold.start),
        **brief_report(in_order),
        "leads": leads,
        "shuffled": brief_report(held_out) if is_worse else None,
    }
    extras = held_out.extras | {"time_order": figure}
    notices = [_worse_notice(figure)] if is_worse else []
    return replace(in_order if leads else held_out, extras=extras), notices


def _ranks_worse(shuffled: HeldOut, tested: Integers, later: Tested) -> bool:
    """As `_errs_more`, by AUC. A class that grows rarer can hide a loss from the squared error."""
    shared = np.isin(later.rows, tested)
    if not shuffled.classes or not shared.any():
        return False
    same = shuffled.take(np.searchsorted(tested, later.rows[shared]))
    overall, before, after = (
        place(each.actual, each.predictions, each.positive, each.weights)
        for each in (shuffled, same, replace(same, predictions=later.predictions[shared]))
    )
    if overall is None or after is None:
        return False
    variance = same.units.variance(after.placements, same.actual)
    tests = (
        paired_test(before, after, same.actual, same.units),
        difference_test(overall.auc - after.auc, variance, same.units),
    )
    return all(
        test["z"] and test["auc_difference"] > _CLEAR_FALL and test["p_value"] < _TWO_SIDED_P
        for test in tests
    )


def _errs_more(rows: LabelledRows, fits: Sequence[Tested], later: Tested) -> bool:
    """Than the shuffled fits are on the same rows, and also on all rows."""
    shuffled = np.full(len(rows), np.nan)
    for fit in fits:
        shuffled[fit.rows] = _squared_errors(rows, fit)
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights / rows.weights.max()
    weights[np.isnan(shuffled)] = 0
    shuffled, own = np.nan_to_num(shuffled), weights[later.rows]
    if not own.any():
        return False
    own, errors = own / own.sum(), _squared_errors(rows, later)
    rises = errors - shuffled[later.rows]
    departures = own * (rises - own @ rises)
    if rows.groups is not None:
        departures = np.bincount(rows.groups[later.rows], departures)
    usual = max(own @ shuffled[later.rows], np.average(shuffled, weights=weights))
    is_large = own @ errors > (1 + _CLEAR_RISE) * usual
    return bool(is_large and own @ rises > _CLEAR_ERRORS * np.linalg.norm(departures))


def _squared_errors(rows: LabelledRows, fit: Tested) -> Floats:
    errors, actual = fit.predictions.copy(), rows.target[fit.rows]
    if rows.classes:
        errors[np.arange(len(actual)), actual] -= 1
    else:
        errors[:, 0] -= actual
    return np.square(errors).sum(axis=1)


def _worse_notice(figure: dict[str, Any]) -> Notice:
    column = figure["column"]
    lead = "is of those later rows" if figure["leads"] else "may flatter the model"
    message = (
        f"Fitted on the rows whose `{column}` is before {figure['start']}, the model does clearly "
        f"worse on the later ones, where {headline(figure['metrics'])}. In shuffled splits, "
        f"{headline(figure['shuffled']['metrics'])}. New rows will be later too, so the report "
        f"{lead}. Rows later still may do worse again. To learn without this date, make it "
        "`evaluation.time`."
    )
    return Notice("worse_in_time_order", message, column)
