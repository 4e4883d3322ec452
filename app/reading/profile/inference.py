"""Decides one column's type from all of its cells."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from app.reading.cells import CURRENCY, CellRule, Mark, parse_number
from app.reading.centuries import USUAL_FIRST_YEAR, first_year_around, first_year_of_short
from app.reading.dates import Order, date_readings, has_short_year, proven_order
from app.reading.numbers import NUMBER_LIKE, Punctuation, parse_numbers, plain_numbers, shows_early
from app.reading.profile.levels import spellings_among
from app.reading.source import EXACT_WHOLE, Declared, as_text
from app.reading.tables import spell_all
from models.core.arrays import Array, Integers
from models.core.labels import USUAL_MARKS

COMMONEST = 10
_SHOWN_LETTERS = 200
_MANY_NUMBERS = 20
_FEW_WORDS = 3
#: Neither a leading zero nor the `xx` of a masked postcode belongs to a quantity.
_QUANTITY = r"^(?<number>-?(?:0|[1-9][0-9]*)(?:[.,][0-9]+)*) ?(?<unit>[\p{L}°][^0-9]{0,9})$"
_MASK = r"^[xX]+$"
_UNSPACED_SCRIPTS = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{1,2}"


@dataclass
class InferredColumn:
    """`facts` go into the profile; the rest bears on the whole file, or makes a warning.

    `marks` are the usual missing marks in the column, and `are_gaps` says that they stand among
    numbers or dates. `levels` are a category's, the commonest first. A `stray` is a slip among
    numbers; a `non_number` is one of too many such cells to call them slips. A `unit` follows
    every number. `spellings`, `order` and `first_year` are those of `CellRule`. `short_years` are
    the first and last of a column that gives two digits.
    """

    type: str
    facts: dict[str, Any]
    marks: frozenset[str] = frozenset()
    are_gaps: bool = False
    punctuation: Punctuation = field(default_factory=Punctuation)
    stray: str | None = None
    non_number: str | None = None
    levels: pl.Series | None = None
    is_counter: bool = False
    mark_counts: Mapping[str, int] = field(default_factory=dict)
    spellings: Mapping[str, str] = field(default_factory=dict)
    unit: str = ""
    order: Order | None = None
    first_year: int = USUAL_FIRST_YEAR
    short_years: tuple[int, int] | None = None


class Scaled(NamedTuple):
    """A column's numbers, without its gaps, are `values / scale`. Whole ones sort twice as fast."""

    values: Array
    scale: float
    rows: int

    @classmethod
    def of(cls, cells: pl.Series, rows: int) -> "Scaled":
        return cls((cells.drop_nulls() if cells.has_nulls() else cells).to_numpy(), 1, rows)


def infer(
    cells: pl.Series | Scaled,
    rule: CellRule,
    declared: Declared | None = None,
    *,
    finds_marks: bool,
    is_forced: bool,
) -> InferredColumn:
    """`rule.decimal` applies where the column proves no mark of its own, or if `is_forced`."""
    if isinstance(cells, Scaled):
        return _numbers(cells, rule)
    if cells.dtype == pl.Float64:
        return _numbers(Scaled.of(cells, len(cells)), rule)
    texts = cells
    if gaps := rule.missing.difference(rule.spellings):
        texts = as_text(cells)
        texts = texts.set(texts.is_in(gaps), None)
    decimal: Mark = "," if not is_forced and shows_early(texts, ",") else rule.decimal
    usual = USUAL_MARKS if finds_marks else ()
    if not declared and (finding := _as_plain_numbers(texts, rule, decimal, usual)):
        return finding
    # From here on each distinct text is looked at once, in the order of first appearance.
    counts = texts.drop_nulls().alias("value").to_frame().group_by("value", maintain_order=True)
    every = counts.len("count").cast({"value": pl.String})
    is_mark = every["value"].is_in(USUAL_MARKS)
    marks = frozenset(every["value"].filter(is_mark))
    unmarked = every.filter(~is_mark) if finds_marks else every
    if not declared and (finding := _as_measured(unmarked, len(cells), rule, is_forced)):
        return replace(finding, marks=marks, are_gaps=True)
    finding = _words(every, len(cells), rule, may_be_prose=declared != "category")
    unit = _unit_of(unmarked["value"]) if not declared and len(unmarked) > 2 else ""
    mark_counts = dict(every.filter(is_mark).iter_rows())
    return replace(finding, marks=marks, mark_counts=mark_counts, unit=unit)


def _as_measured(
    counts: pl.DataFrame, rows: int, rule: CellRule, is_forced: bool
) -> InferredColumn | None:
    """Dates, numbers, or numbers in one unit that are too many to be the choices on a form."""
    if finding := _as_dates(counts, rows) or _as_numbers(counts, rows, rule, is_forced):
        return finding
    if len(counts) > _MANY_NUMBERS and (unit := _unit_of(counts["value"])):
        bare = counts.with_columns(pl.col("value").str.strip_suffix(unit).str.strip_chars_end())
        finding = _as_numbers(bare, rows, rule, is_forced)
        if finding and finding.type == "number":
            return replace(finding, unit=unit)
    return None


def _unit_of(texts: pl.Series) -> str:
    """What follows the number in every text. A capital close behind is part of a code."""
    if not texts.head(1).str.contains(_QUANTITY).all():
        return ""
    units = texts.str.extract(_QUANTITY, 2)
    is_code = units.str.contains(_MASK).any() or texts.str.contains("[0-9][A-Z]$").all()
    return "" if is_code or units.n_unique() > 1 else units[0]


def _as_plain_numbers(
    texts: pl.Series, rule: CellRule, decimal: Mark, marks: Collection[str]
) -> InferredColumn | None:
    """A shortcut for the commonest column, with the outcome that `_as_numbers` would have."""
    first = texts[0]
    if first is not None and first not in marks and parse_number(first, decimal) is None:
        return None
    texts = as_text(texts)
    numbers = plain_numbers(texts, decimal)
    found: frozenset[str] = frozenset()
    if numbers.null_count() > texts.null_count():
        rest = texts.filter(numbers.is_null()).drop_nulls()
        if not rest.is_in(list(marks)).all():
            return None
        found, texts = frozenset(rest.unique()), texts.filter(numbers.is_not_null())
    finding = _numbers(Scaled.of(numbers, len(numbers)), rule)
    if finding.type != "number" or _are_codes(texts, numbers):
        return None
    punctuation = Punctuation.of_plain(texts, decimal)
    return replace(finding, punctuation=punctuation, marks=found, are_gaps=True)


def _as_numbers(
    counts: pl.DataFrame, rows: int, rule: CellRule, is_forced: bool
) -> InferredColumn | None:
    """Numbers, or else codes or numbers with a stray word, which are both categories."""
    texts, repeats = counts["value"], counts["count"]
    is_like = texts.str.contains(NUMBER_LIKE)
    is_mostly_words = repeats.filter(is_like).sum() < repeats.sum() / 2
    if not is_like.any() or (is_mostly_words and (~is_like).sum() > _FEW_WORDS):
        return None
    punctuation = Punctuation.of(texts.filter(is_like))
    decimal: Mark = rule.decimal if is_forced else punctuation.decimal or rule.decimal
    numbers = _of_one_unit(parse_numbers(texts, decimal), texts)
    odd = counts.filter(numbers.is_null())
    if _are_codes(texts, numbers):
        return _words(counts, rows, rule) if odd.is_empty() else None
    if odd.is_empty():
        cells = Scaled(np.repeat(numbers.to_numpy(), repeats.to_numpy()), 1, rows)
        return replace(_numbers(cells, rule), punctuation=punctuation)
    if _is_nearly_numeric(counts, odd):
        return replace(_words(counts, rows, rule), type="category", stray=odd["value"][0])
    if len(counts) - len(odd) > max(_MANY_NUMBERS, len(odd) / 2):
        return replace(_words(counts, rows, rule), non_number=odd["value"][0])
    return None


def _are_codes(texts: pl.Series, numbers: pl.Series) -> bool:
    """A leading zero, or more digits than a float holds, is part of a code."""
    largest = max(abs(cast(float, end or 0)) for end in (numbers.min(), numbers.max()))
    is_too_long = largest >= EXACT_WHOLE and texts.str.contains(r"^-?[0-9]+$").all()
    return is_too_long or texts.str.contains(r"^0[0-9]+$").any()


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


def _is_nearly_numeric(counts: pl.DataFrame, odd: pl.DataFrame) -> bool:
    """True of a measurement with a slip in it, and not of levels such as 0, 1, 2 and `3+`."""
    odd_cells = int(odd["count"].sum())
    share, distinct = 1 - odd_cells / int(counts["count"].sum()), len(counts) - len(odd)
    return (
        share >= 0.99
        or (share >= 0.9 and distinct > 10)
        or (distinct > _MANY_NUMBERS and len(odd) <= _FEW_WORDS)
        or (odd_cells == 1 and distinct >= 3)
    )


def _numbers(cells: Scaled, rule: CellRule) -> InferredColumn:
    values, scale, rows = cells
    if rule.missing_numbers:
        values, scale = values / scale, 1
        values = values[~np.isin(values, list(rule.missing_numbers))]
    facts: dict[str, Any] = {"missing": rows - len(values), "distinct": 0}
    if not len(values):
        return InferredColumn("category", facts)
    ordered = np.sort(values)
    ranks = [0, (len(values) - 1) // 2, len(values) // 2, -1]
    low, below, above, high = (ordered[ranks] / scale).tolist()
    distinct = 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))
    facts |= {"distinct": distinct, "min": low, "max": high, "median": below / 2 + above / 2}
    is_whole = scale == 1 and low.is_integer() and high.is_integer()
    if is_whole and values.dtype.kind == "f":
        is_whole = bool((values == np.rint(values)).all())
    is_counter = low in (0, 1) and is_whole and distinct == rows
    is_counter = is_counter and np.array_equal(values, low + np.arange(rows))
    return InferredColumn("number", facts | {"whole": is_whole}, is_counter=is_counter)


def _as_dates(counts: pl.DataFrame, rows: int) -> InferredColumn | None:
    texts = counts["value"]
    readings = date_readings(texts)
    if not readings:
        return None
    missing = rows - int(counts["count"].sum())
    facts: dict[str, Any] = {"missing": missing, "distinct": readings[0].n_unique()}
    found = InferredColumn("date", facts, order=proven_order(texts))
    if len(readings) > 1:
        return found
    [seconds] = readings
    if has_short_year(texts[0]):
        first_year = first_year_of_short(_years(seconds), date.today().year)
        moved = date_readings(texts, found.order, first_year)
        if len(moved) == 1:  # 29 February 00 rules 1900 out.
            found.first_year, [seconds] = first_year, moved
        found.short_years = int(_years(seconds).min()), int(_years(seconds).max())
    else:
        found.first_year = first_year_around(_years(seconds))
    order = seconds.arg_sort()
    facts |= {"min": texts[order[0]], "max": texts[order[-1]]}
    return found


def _years(seconds: pl.Series) -> Integers:
    return seconds.to_numpy().astype("datetime64[s]").astype("datetime64[Y]").astype(int) + 1970


def _words(
    counts: pl.DataFrame, rows: int, rule: CellRule, may_be_prose: bool = True
) -> InferredColumn:
    spellings = spellings_among(counts.filter(~pl.col("value").is_in(USUAL_MARKS)))
    spellings |= rule.spellings
    labels = spell_all(counts["value"], replace(rule, spellings=spellings))
    if not labels.equals(counts["value"]):
        counts = counts.with_columns(value=labels).drop_nulls().group_by("value").sum()
    present = int(counts["count"].sum())
    facts: dict[str, Any] = {"missing": rows - present, "distinct": len(counts)}
    top = counts.top_k(1000, by=["count", "value"], reverse=[False, True])
    top = top.sort("count", "value", descending=[True, False])
    if may_be_prose and _is_prose(top["value"], len(counts), present):
        return InferredColumn("text", facts, spellings=rule.spellings)
    facts["commonest"] = [
        {"value": value[:_SHOWN_LETTERS], "count": count}
        for value, count in top.head(COMMONEST).iter_rows()
    ]
    return InferredColumn("category", facts, levels=top["value"], spellings=spellings)


def _is_prose(sample: pl.Series, distinct: int, rows: int) -> bool:
    """Several words a cell, and too varied to be the labels of a form."""
    if distinct < 2:
        return False
    spaced = sample.str.count_matches(r"\S+")
    words = (spaced + sample.str.count_matches(_UNSPACED_SCRIPTS)).sum() / len(sample)
    return (words >= 2.5 and (distinct > 50 or distinct > rows / 2)) or (
        words >= 5 and distinct > 10
    )
