"""Decides one column's type from all of its cells."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from app.reading.cells import CURRENCY, USUAL_MARKS, CellRule, Mark
from app.reading.dates import date_readings
from app.reading.numbers import NUMBER_LIKE, Punctuation, parse_numbers, plain_numbers
from app.reading.source import EXACT_WHOLE
from app.reading.tables import spell_all

COMMONEST = 10
_SHOWN_LETTERS = 200
#: A leading zero, or more digits than a float holds, is part of a code.
_CODE = r"^0[0-9]+$"
_UNSPACED_SCRIPTS = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{1,2}"


@dataclass
class Finding:
    """`facts` go into the profile; the rest bears on the whole file, or makes a warning.

    `marks` are the usual missing marks in the column, and `are_gaps` says that they stand among
    numbers or dates. `levels` are a category's, the commonest first.
    """

    type: str
    facts: dict[str, Any]
    marks: frozenset[str] = frozenset()
    are_gaps: bool = False
    punctuation: Punctuation = field(default_factory=Punctuation)
    stray: str | None = None
    levels: pl.Series | None = None
    is_counter: bool = False


def infer(cells: pl.Series, rule: CellRule, *, finds_marks: bool, is_forced: bool) -> Finding:
    """`rule.decimal` applies where the column proves no mark of its own, or if `is_forced`."""
    if cells.dtype == pl.Float64:
        return _numbers(cells, rule)
    texts = without(cells, rule.missing)
    plain = plain_numbers(texts, ".")
    is_plain = plain.null_count() == texts.null_count()
    marks = frozenset() if is_plain else frozenset(texts.filter(texts.is_in(USUAL_MARKS)).unique())
    values = without(texts, marks) if finds_marks else texts
    present = values.drop_nulls()
    if present.is_empty():
        return _words(texts, rule, marks)

    is_like = present.is_not_null() if is_plain else present.str.contains(NUMBER_LIKE)
    if not is_plain and date_readings(present.head(1)):
        distinct = present.unique(maintain_order=True)
        if readings := date_readings(distinct):
            return _dates(values, distinct, readings, marks)
    if is_like.sum() < len(present) / 2:
        return _words(texts, rule, marks)

    punctuation = Punctuation.of(present.filter(is_like))
    decimal: Mark = rule.decimal if is_forced else punctuation.decimal or rule.decimal
    numbers = plain if is_plain and decimal == "." else parse_numbers(values, decimal)
    if not is_plain:
        numbers = _of_one_unit(numbers, values)
    odd = values.filter(numbers.is_null()).drop_nulls()
    are_codes = _are_codes(present, numbers)
    if odd.is_empty() and not are_codes:
        return replace(_numbers(numbers, rule), marks=marks, are_gaps=True, punctuation=punctuation)
    if odd.is_empty():
        return replace(_words(values, rule, marks), are_gaps=True)
    if not are_codes and _is_nearly_numeric(numbers.drop_nulls(), odd):
        return replace(_words(values, rule, marks), type="category", are_gaps=True, stray=odd[0])
    return _words(texts, rule, marks)


def without(texts: pl.Series, marks: frozenset[str]) -> pl.Series:
    return texts.set(texts.is_in(marks), None) if marks else texts


def _are_codes(texts: pl.Series, numbers: pl.Series) -> bool:
    too_long = (numbers.abs() >= EXACT_WHOLE).any() and texts.str.contains(r"^-?\d+$").all()
    return too_long or texts.str.contains(_CODE).any()


def _of_one_unit(numbers: pl.Series, texts: pl.Series) -> pl.Series:
    """Dollars beside euros, or 12% beside 12, are not numbers on one scale."""
    signs = texts.str.extract(f"(%|{CURRENCY})")
    if signs.null_count() == len(signs):
        return numbers
    usual = signs.drop_nulls().mode().sort()[0]
    if usual != "%":
        return numbers.set((signs != usual).fill_null(False), None)
    # A bare fraction is how a workbook holds a percentage.
    is_bare = signs.is_null() & (numbers.abs() > 1)
    is_odd = is_bare if is_bare.sum() <= signs.count() else signs.is_not_null()
    return numbers.set((is_odd | (signs != usual)).fill_null(False), None)


def _is_nearly_numeric(numbers: pl.Series, odd: pl.Series) -> bool:
    """True of a measurement with a slip in it, and not of levels such as 0, 1, 2 and `3+`."""
    share, distinct = len(numbers) / (len(numbers) + len(odd)), numbers.n_unique()
    return (
        share >= 0.99
        or (share >= 0.9 and distinct > 10)
        or (share >= 0.5 and distinct > 20 and odd.n_unique() <= 3)
        or (len(odd) == 1 and distinct >= 3)
    )


def _numbers(cells: pl.Series, rule: CellRule) -> Finding:
    values = cells.drop_nulls().to_numpy()
    if rule.missing_numbers:
        values = values[~np.isin(values, list(rule.missing_numbers))]
    facts: dict[str, Any] = {"missing": len(cells) - len(values), "distinct": 0}
    if not len(values):
        return Finding("category", facts)
    ordered = np.sort(values)
    low, high = float(ordered[0]), float(ordered[-1])
    facts |= {
        "distinct": 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1])),
        "min": low,
        "max": high,
        "median": float(ordered[(len(values) - 1) // 2] / 2 + ordered[len(values) // 2] / 2),
    }
    is_whole = low.is_integer() and high.is_integer() and bool((values == np.rint(values)).all())
    is_counter = low in (0, 1) and is_whole and np.array_equal(values, low + np.arange(len(cells)))
    return Finding("number", facts | {"whole": is_whole}, is_counter=is_counter)


def _dates(
    cells: pl.Series, distinct: pl.Series, readings: list[pl.Series], marks: frozenset[str]
) -> Finding:
    facts: dict[str, Any] = {"missing": cells.null_count(), "distinct": readings[0].n_unique()}
    if len(readings) == 1:
        order = readings[0].arg_sort()
        facts |= {"min": distinct[order[0]], "max": distinct[order[-1]]}
    return Finding("date", facts, marks, are_gaps=True)


def _words(texts: pl.Series, rule: CellRule, marks: frozenset[str]) -> Finding:
    counts = texts.drop_nulls().alias("value").value_counts()
    labels = spell_all(counts["value"], rule)
    if not labels.equals(counts["value"]):
        counts = counts.with_columns(value=labels).drop_nulls().group_by("value").sum()
    present = int(counts["count"].sum())
    facts: dict[str, Any] = {"missing": len(texts) - present, "distinct": len(counts)}
    top = counts.top_k(1000, by=["count", "value"], reverse=[False, True])
    top = top.sort("count", "value", descending=[True, False])
    if _is_prose(top["value"], len(counts), present):
        return Finding("text", facts, marks)
    facts["commonest"] = [
        {"value": value[:_SHOWN_LETTERS], "count": count}
        for value, count in top.head(COMMONEST).iter_rows()
    ]
    return Finding("category", facts, marks, levels=top["value"])


def _is_prose(sample: pl.Series, distinct: int, rows: int) -> bool:
    """Several words a cell, and too varied to be the labels of a form."""
    if distinct < 2:
        return False
    spaced = sample.str.count_matches(r"\S+")
    words = (spaced + sample.str.count_matches(_UNSPACED_SCRIPTS)).sum() / len(sample)
    return (words >= 2.5 and (distinct > 50 or distinct > rows / 2)) or (
        words >= 5 and distinct > 10
    )


_ID_NAME = re.compile(
    r"(?i:(?:.*[\W_])?(?:id|uuid|guid|key)|id[\W_].*|index|idx|row\W?_?(?:names?|no|num(?:ber)?)?"
    r"|no\.?|nr\.?|#|unnamed: \d+|__index_level_\d+__)|.*[a-z](?:Id|ID)"
)


def is_identifier(name: str, finding: Finding, rows: int, width: int) -> bool:
    """Whether a column names its rows rather than describes them."""
    distinct = finding.facts["distinct"]
    is_label = finding.type == "category" and finding.stray is None
    if _ID_NAME.fullmatch(name) and (is_label or finding.facts.get("whole")):
        return distinct > max(1, rows / 2)
    if is_label:
        return rows >= 20 and distinct >= 0.95 * rows
    return finding.is_counter and rows >= 50 and width > 2
