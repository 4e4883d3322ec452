"""Reads plain JSON rows straight into a matrix, with no Python object for any cell.

This is only a shortcut. It takes flat objects whose names and levels are spelt as in training,
and gives up on anything else, so that every coercion and error has one home in `encoding.py`.
"""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import accumulate
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from models.arrays import Floats, Integers
from models.jit import kernel, subroutine, writes

#: NUL is valid nowhere in JSON, so every loop stops here without checking the length.
_PADDING = bytes(16)
_BYTES = numba.typeof(b"")
_GIVE_UP = -1
_QUOTE, _BACKSLASH, _COMMA, _COLON, _MINUS, _PLUS, _POINT, _ZERO, _SPACE = b'"\\,:-+.0 '
_OPEN_ROW, _CLOSE_ROW, _CLOSE_LIST, _LOWER_E, _TAB, _LF, _CR = b"{}]e\t\n\r"
_NULL, _TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"null", b"true", b"false"))

_MAX_DIGITS = 18
_MAX_EXPONENT = 100
_TENS = [Fraction(10) ** power for power in range(-_MAX_EXPONENT, _MAX_EXPONENT + 1)]
#: Each power of ten as the nearest double, and what that leaves over.
_POWERS = np.array([(float(ten), float(ten - Fraction(float(ten)))) for ten in _TENS])


class RowScanner:
    def __init__(self, names: Mapping[bytes, int], levels: Sequence[Mapping[bytes, float]]) -> None:
        """Take the JSON spellings of each column's name, and of each column's levels if any."""
        groups = [*levels, names]
        entries = [entry for group in groups for entry in sorted(group.items())]
        self._spellings = b"".join(spelling for spelling, _ in entries) + _PADDING
        self._starts = np.array([0, *accumulate(len(spelling) for spelling, _ in entries)])
        self._codes = np.array([code for _, code in entries], np.float64)
        self._groups = np.array([0, *accumulate(map(len, groups))])
        self._width = len(levels)
        self._shortest_row = len(levels) * (min(map(len, names)) + len(":0,"))

    def scan(self, body: bytes, start: int) -> tuple[Floats, int] | None:
        """The rows of the list whose `[` is just before `start`, and the place after its `]`."""
        values = np.empty((len(body) // self._shortest_row + 1, self._width))
        rows, end = _scan.compiled(
            body + _PADDING, start, self._spellings, self._starts, self._codes, self._groups, values
        )
        return None if rows == _GIVE_UP else (values[:rows], end)


@intrinsic
def _word(_: Any, text: Any, at: Any) -> Any:
    """Eight bytes at once, the first of them lowest."""

    def load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(text)(context, builder, arguments[0]).data
        place = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(64).as_pointer())
        return builder.load(place, align=1)

    return numba.int64(text, numba.int64), load


# Without reference counting, a call that passes arrays costs nothing.
_step = numba.njit(error_model="numpy", _nrt=False, forceinline=True)


@_step
def _byte(text: bytes, at: int) -> int:
    return _word(text, at) & 0xFF


@_step
def _skip_space(text: bytes, at: int) -> int:
    byte = _byte(text, at)
    while byte <= _SPACE and (byte == _SPACE or byte == _LF or byte == _CR or byte == _TAB):  # noqa: SIM109
        at += 1
        byte = _byte(text, at)
    return at


@_step
def _digits(text: bytes, at: int, total: int) -> tuple[int, int]:
    """Append a run of digits to `total`, eight at a time where there are that many."""
    while True:
        word = _word(text, at) ^ 0x3030303030303030
        if ((word + 0x0606060606060606) | word) & ~0x0F0F0F0F0F0F0F0F:
            break
        word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF
        word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF
        total = total * 100_000_000 + ((word * 10_000 + (word >> 32)) & 0xFFFFFFFF)
        at += 8
    while word & 0xFF <= 9:
        total = total * 10 + (word & 0xFF)
        word >>= 8
        at += 1
    return total, at


@_step
def _halves(value: float) -> tuple[float, float]:
    scaled = value * (2.0**27 + 1)
    high = scaled - (scaled - value)
    return high, value - high


@_step
def _nearest(digits: int, exponent: int) -> float:
    """The double nearest to digits * 10^exponent, or NaN if that is too close to a tie to tell."""
    if digits < 2**53 and -22 <= exponent <= 0:
        return digits / _POWERS[_MAX_EXPONENT - exponent, 0]  # Both are exact.
    # Dekker's product carries about 100 bits, as `product + rest`.
    high = float(digits)
    power, power_rest = _POWERS[_MAX_EXPONENT + exponent, 0], _POWERS[_MAX_EXPONENT + exponent, 1]
    product = high * power
    (a, b), (c, d) = _halves(high), _halves(power)
    rest = ((a * c - product) + a * d + b * c) + b * d
    rest += high * power_rest + (digits - int(high)) * power
    doubt = product * 2.0**-90
    nearest = product + (rest + doubt)
    return nearest if nearest == product + (rest - doubt) else np.nan


@_step
def _number(text: bytes, at: int) -> tuple[float, int]:
    """A JSON number and its end. NaN means that it is not one, or not a plain one."""
    negative = _byte(text, at) == _MINUS
    first = at + negative
    digits, at = _digits(text, first, 0)
    starts_with_zero = _byte(text, first) == _ZERO
    if at == first or (at > first + 1 and starts_with_zero):
        return np.nan, at
    count, exponent = at - first - starts_with_zero, 0
    if _byte(text, at) == _POINT:
        first = at = at + 1
        while count == 0 and _byte(text, at) == _ZERO:
            at += 1
        digits, end = _digits(text, at, digits)
        count, exponent, at = count + end - at, first - end, end
        if exponent == 0:
            return np.nan, at
    if _byte(text, at) | 0x20 == _LOWER_E:
        sign = _byte(text, at + 1)
        first = at + 1 + (sign == _MINUS or sign == _PLUS)  # noqa: SIM109
        power, at = _digits(text, first, 0)
        if not 0 < at - first <= 3:
            return np.nan, at
        exponent += -power if sign == _MINUS else power
    if count > _MAX_DIGITS or abs(exponent) > _MAX_EXPONENT:
        return np.nan, at
    return _nearest(digits, exponent) * (1 - 2 * negative), at


@_step
def _token_end(text: bytes, at: int) -> int:
    """The end of a string or a bare word, which may yet prove not to be valid."""
    if _byte(text, at) != _QUOTE:
        while _byte(text, at) > _COMMA and _byte(text, at) != _CLOSE_ROW:
            at += 1
        return at
    at += 1
    while _byte(text, at) != _QUOTE and _byte(text, at) != 0:
        at += 1 + (_byte(text, at) == _BACKSLASH)
    return at + 1


@subroutine
def _skip_scalar(text: bytes, at: int) -> int:
    """The end of a value that no column needs, if it is plainly valid."""
    word = _word(text, at)
    if word & 0xFF == _QUOTE:
        at += 1
        while _SPACE <= _byte(text, at) < 0x80 and _byte(text, at) not in (_QUOTE, _BACKSLASH):
            at += 1
        return at + 1 if _byte(text, at) == _QUOTE else _GIVE_UP
    if word & 0xFFFFFFFF in (_NULL, _TRUE) or word & 0xFFFFFFFFFF == _FALSE:
        return at + 4 + (word & 0xFFFFFFFFFF == _FALSE)
    value, at = _number(text, at)
    return _GIVE_UP if np.isnan(value) else at


@_step
def _starts_with(text: bytes, at: int, spellings: bytes, start: int, end: int) -> bool:
    while end - start > 8:
        if _word(text, at) != _word(spellings, start):
            return False
        at, start = at + 8, start + 8
    return (_word(text, at) ^ _word(spellings, start)) << (8 * (8 - end + start)) == 0


@_step
def _find(text: bytes, at: int, spellings: bytes, starts: Integers, low: int, high: int) -> int:
    """Bisect the entries from `low` to `high` for the token at this place."""
    length = _token_end(text, at) - at
    while low < high:
        entry = (low + high) >> 1
        start, size = starts[entry], starts[entry + 1] - starts[entry]
        order, offset = 0, 0
        while order == 0 and offset < min(length, size):
            order = _byte(text, at + offset) - _byte(spellings, start + offset)
            offset += 1
        if order == 0:
            order = length - size
        if order == 0:
            return entry
        low, high = (entry + 1, high) if order > 0 else (low, entry)
    return _GIVE_UP


@kernel(
    (
        _BYTES,
        numba.int64,
        _BYTES,
        writes(np.int64),
        writes(np.float64),
        writes(np.int64),
        writes(np.float64, 2),
    ),
    serving=True,
)
def _scan(
    text: bytes,
    at: int,
    spellings: bytes,
    starts: Integers,
    codes: Floats,
    groups: Integers,
    values: Floats,
) -> tuple[int, int]:
    """Fill `values`. Group c of the entries holds column c's levels, and the last, the names."""
    width = values.shape[1]
    # Rows mostly list their names in one order, so the previous row's is tried first.
    expected = np.full(width + 1, groups[width])
    filled_in = np.full(width, -1)
    for row in range(len(values)):
        at = _skip_space(text, at)
        filled, mark = 0, _COMMA if _byte(text, at) == _OPEN_ROW else 0
        while mark == _COMMA:
            at = _skip_space(text, at + 1)
            name = expected[filled]
            if not _starts_with(text, at, spellings, starts[name], starts[name + 1]):
                name = _find(text, at, spellings, starts, groups[width], groups[width + 1])
            if name != _GIVE_UP:
                at += starts[name + 1] - starts[name]
            else:
                at = _skip_scalar(text, at) if _byte(text, at) == _QUOTE else _GIVE_UP
                if at == _GIVE_UP:
                    return _GIVE_UP, at
            at = _skip_space(text, at)
            if _byte(text, at) != _COLON:
                return _GIVE_UP, at
            at = _skip_space(text, at + 1)
            if name == _GIVE_UP:
                at = _skip_scalar(text, at)
                if at == _GIVE_UP:
                    return _GIVE_UP, at
            else:
                column = int(codes[name])
                if _word(text, at) & 0xFFFFFFFF == _NULL:
                    value, at = np.nan, at + 4
                elif groups[column] == groups[column + 1]:
                    value, at = _number(text, at)
                    if np.isnan(value):
                        return _GIVE_UP, at
                else:
                    level = _find(text, at, spellings, starts, groups[column], groups[column + 1])
                    if level == _GIVE_UP:
                        return _GIVE_UP, at
                    value, at = codes[level], at + starts[level + 1] - starts[level]
                if filled_in[column] == row:
                    return _GIVE_UP, at
                values[row, column], filled_in[column], expected[filled] = value, row, name
                filled += 1
            at = _skip_space(text, at)
            mark = _byte(text, at)
        if mark != _CLOSE_ROW or filled < width:
            break
        at = _skip_space(text, at + 1)
        if _byte(text, at) == _CLOSE_LIST:
            return row + 1, at + 1
        if _byte(text, at) != _COMMA:
            break
        at += 1
    return _GIVE_UP, at
