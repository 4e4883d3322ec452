"""What one cell means: the rule that files and JSON requests share."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Self

from app.reading.centuries import USUAL_FIRST_YEAR
from app.reading.dates import Order, cell_readings, iso_seconds
from models.core.labels import TRUTHS, USUAL_MARKS, label_of, normalized

Mark = Literal[".", ","]

CURRENCY = r"(?:[A-Z]{0,2}\$|[¢£¥€₹₩₽₺₪₫฿₱₦₴]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|zł|Kč|kr)"
_DECORATED = re.compile(
    rf"(?P<before>[-+]?(?:{CURRENCY} ?[-+]?)?)"
    r"(?P<digits>[0-9.,](?:[0-9.,' ]*[0-9])?[.,]?)(?:[eE](?P<exponent>[-+]?[0-9]{1,99}))?"
    rf"(?P<after>-?(?: ?(?:%|{CURRENCY})-?)?)"
)
_SEPARATORS = str.maketrans("", "", ".,' ")
_TYPOGRAPHIC = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")


def _digits_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    """Groups are of three digits, or of two before the last, as in India."""
    grouped = (
        rf"[1-9][0-9]{{0,2}}(?:[{thousands}' ][0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
    )
    return re.compile(rf"([0-9]*|{grouped})(?:[{decimal}]([0-9]*))?")


_DIGITS = {".": _digits_pattern(".", ","), ",": _digits_pattern(",", ".")}
#: Digits that make one number with a decimal point and another with a decimal comma.
EITHER_WAY = r"[1-9][0-9]{0,2}[.,][0-9]{3}"
_COMMA_EITHER_WAY = re.compile(r"[^0-9.,]*[1-9][0-9]{0,2},[0-9]{3}[^0-9.,]*")


def other_mark(decimal: Mark) -> Mark:
    return "," if decimal == "." else "."


def parse_number(text: str, decimal: Mark) -> float | None:
    """The finite number that a text spells with this decimal mark, if any.

    >>> parse_number("($1,234.50)", "."), parse_number("12,5 %", ","), parse_number("1,5", ".")
    (-1234.5, 0.125, None)
    """
    text = text.strip()
    if not text.isascii():
        text = _plain_characters(text)
    in_brackets = text.startswith("(") and text.endswith(")")
    parts = _DECORATED.fullmatch(text[1:-1] if in_brackets else text)
    digits = parts and _DIGITS[decimal].fullmatch(parts["digits"])
    if not (parts and digits and (digits[1] or digits[2])):
        return None
    if parts["exponent"] and digits[1] and not digits[1].isdigit():
        return None
    minus_signs = in_brackets + (parts["before"] + parts["after"]).count("-")
    # Shifting the exponent, unlike dividing by 100, gives the very float that 0.125 does.
    exponent = int(parts["exponent"] or 0) - 2 * ("%" in parts["after"])
    value = float(f"{digits[1].translate(_SEPARATORS)}.{digits[2] or 0}e{exponent}")
    if minus_signs > 1 or math.isinf(value):
        return None
    return -value if minus_signs else value


def _plain_characters(text: str) -> str:
    """Full-width digits and special spaces become ASCII; ² and ½ do not."""
    return "".join(
        letter if unicodedata.category(letter) == "No" else unicodedata.normalize("NFKC", letter)
        for letter in text.translate(_TYPOGRAPHIC)
    )


def spell(text: str) -> str:
    """The one spelling of a label, whichever format it came in. NULs at the end are padding."""
    text = normalized(text.strip().rstrip("\0").rstrip())
    return text.lower() if text in ("True", "TRUE", "False", "FALSE") else label_of(text)


def quoted(value: object, limit: int = 60) -> str:
    """A user's value, short enough for a message."""
    text = str(value)
    return repr(text if len(text) <= limit else f"{text[:limit]}...")


def listed(values: Iterable[object], limit: int = 10) -> str:
    names = list(values)
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(quoted, names[:limit])) + more


@dataclass(frozen=True)
class CellRule:
    """`knows_comma` says whether the data has shown what the comma in `1,234` means.

    The rest is one column's own. `spellings` give the level of a cell that would otherwise be
    missing or another level, a `unit` may follow a number, and a flag holds only 0 and 1. `order`
    is that of a date's parts, and a two-digit year is one of the hundred from `first_year`.
    """

    missing: frozenset[str] = frozenset()
    decimal: Mark = "."
    knows_comma: bool = False
    spellings: Mapping[str, str] = field(default_factory=dict)
    unit: str = ""
    is_flag: bool = False
    order: Order | None = None
    first_year: int = USUAL_FIRST_YEAR

    @classmethod
    def of(cls, reading: Mapping[str, Any] | None, column: str = "") -> Self:
        """The rule of a column, or of them all, in the dataset that was read in this way."""
        reading = reading or {}
        decimal: Mark = reading.get("decimal") or "."
        knows_comma = decimal == "," or reading.get("thousands") == ","
        particulars = reading.get("columns", {}).get(column, {})
        return cls(frozenset(reading.get("missing", ())), decimal, knows_comma, **particulars)

    @cached_property
    def missing_numbers(self) -> frozenset[float]:
        """Marks such as -999, which are missing however they are spelt."""
        numbers = (parse_number(mark, ".") for mark in self.missing)
        return frozenset(number for number in numbers if number is not None)

    def number(self, cell: str | float | bool | None) -> float:
        """NaN for a missing cell. Raises ValueError for what is not a finite number."""
        if cell is None:
            return math.nan
        if isinstance(cell, float) and math.isfinite(cell):
            value = cell
        else:
            value = self._number_in(str(cell))
        return math.nan if value in self.missing_numbers else value

    def _number_in(self, text: str) -> float:
        text = text.strip()
        if not text or text in self.missing or text in USUAL_MARKS:
            return math.nan
        if self.is_flag and len(text) > 1 and text.lower() in TRUTHS:
            return float(TRUTHS[text.lower()])
        digits = text.removesuffix(self.unit)
        value = parse_number(digits, self.decimal)
        if value is None:
            value = parse_number(digits, other_mark(self.decimal))
        if value is None:
            raise ValueError(f"Expected a finite number, got {quoted(text)}.")
        if not self.knows_comma and _COMMA_EITHER_WAY.fullmatch(text):
            raise ValueError(
                f"The comma in {quoted(text)} could mark thousands or decimals. Write the number "
                "without it, or give a file's `decimal` parameter as `.` or `,`."
            )
        return value

    def date(self, cell: str | float | bool | None) -> float:
        """Whole seconds since 1970, or NaN. Raises ValueError for what is not exactly one date."""
        text = cell if type(cell) is str and cell[:1].isdigit() else self.label(cell)
        if text is None or text in self.missing or text in USUAL_MARKS:
            return math.nan
        if (seconds := iso_seconds(text := text.strip())) is not None:
            return seconds // 1
        readings = cell_readings(text, self.order, self.first_year)
        if len(readings) == 1:
            return readings[0] // 1
        if readings:
            raise ValueError(
                f"The day of {quoted(text)} could be swapped with its month or year. "
                "Write it as 2024-01-31."
            )
        as_trained = f", or with the {self.order.replace('_', ' ')}" if self.order else ""
        raise ValueError(f"Expected a date such as 2024-01-31{as_trained}, got {quoted(text)}.")

    def label(self, cell: str | float | bool | None) -> str | None:
        """None for a missing cell."""
        if cell is None:
            return None
        text = cell.strip() if isinstance(cell, str) else label_of(cell)
        label = spell(text)
        if self.spellings and (level := self.spellings.get(text) or self.spellings.get(label)):
            return level
        return None if not label or text in self.missing or label in self.missing else label
