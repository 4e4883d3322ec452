"""Compiled steps through JSON text: spaces, numbers and strings. Only kernels call them."""

from fractions import Fraction
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from models.jit import subroutine

#: NUL is valid nowhere in JSON, so every loop stops here without checking the length.
PADDING = bytes(16)
GIVE_UP = -1
QUOTE, BACKSLASH, COMMA, COLON, MINUS, PLUS, POINT, ZERO, SPACE = b'"\\,:-+.0 '
OPEN_ROW, CLOSE_ROW, CLOSE_LIST, LOWER_E, TAB, LF, CR = b"{}]e\t\n\r"
NULL, TRUE, FALSE = (int.from_bytes(word, "little") for word in (b"null", b"true", b"false"))

_MAX_DIGITS = 18
_MAX_EXPONENT = 100
_TENS = [Fraction(10) ** power for power in range(-_MAX_EXPONENT, _MAX_EXPONENT + 1)]
#: Each power of ten as the nearest double, and what that leaves over.
_POWERS = np.array([(float(ten), float(ten - Fraction(float(ten)))) for ten in _TENS])


@intrinsic
def word_at(_: Any, text: Any, at: Any) -> Any:
    """Eight bytes at once, the first of them lowest."""

    def load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(text)(context, builder, arguments[0]).data
        place = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(64).as_pointer())
        return builder.load(place, align=1)

    return numba.int64(text, numba.int64), load


# Without reference counting, a call that passes arrays costs nothing.
step = numba.njit(error_model="numpy", _nrt=False, forceinline=True)


@step
def byte_at(text: bytes, at: int) -> int:
    return word_at(text, at) & 0xFF


@step
def skip_space(text: bytes, at: int) -> int:
    byte = byte_at(text, at)
    while byte <= SPACE and (byte == SPACE or byte == LF or byte == CR or byte == TAB):  # noqa: SIM109
        at += 1
        byte = byte_at(text, at)
    return at


@step
def _digits(text: bytes, at: int, total: int) -> tuple[int, int]:
    """Append a run of digits to `total`, eight at a time where there are that many."""
    while True:
        word = word_at(text, at) ^ 0x3030303030303030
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


@step
def _halves(value: float) -> tuple[float, float]:
    scaled = value * (2.0**27 + 1)
    high = scaled - (scaled - value)
    return high, value - high


@step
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


@step
def number_at(text: bytes, at: int) -> tuple[float, int]:
    """A JSON number and its end. NaN means that it is not one, or not a plain one."""
    negative = byte_at(text, at) == MINUS
    first = at + negative
    digits, at = _digits(text, first, 0)
    starts_with_zero = byte_at(text, first) == ZERO
    if at == first or (at > first + 1 and starts_with_zero):
        return np.nan, at
    count, exponent = at - first - starts_with_zero, 0
    if byte_at(text, at) == POINT:
        first = at = at + 1
        while count == 0 and byte_at(text, at) == ZERO:
            at += 1
        digits, end = _digits(text, at, digits)
        count, exponent, at = count + end - at, first - end, end
        if exponent == 0:
            return np.nan, at
    if byte_at(text, at) | 0x20 == LOWER_E:
        sign = byte_at(text, at + 1)
        first = at + 1 + (sign == MINUS or sign == PLUS)  # noqa: SIM109
        power, at = _digits(text, first, 0)
        if not 0 < at - first <= 3:
            return np.nan, at
        exponent += -power if sign == MINUS else power
    if count > _MAX_DIGITS or abs(exponent) > _MAX_EXPONENT:
        return np.nan, at
    return _nearest(digits, exponent) * (1 - 2 * negative), at


@step
def token_end(text: bytes, at: int) -> int:
    """The end of a string or a bare word, which may yet prove not to be valid."""
    if byte_at(text, at) != QUOTE:
        while byte_at(text, at) > COMMA and byte_at(text, at) != CLOSE_ROW:
            at += 1
        return at
    at += 1
    while byte_at(text, at) != QUOTE and byte_at(text, at) != 0:
        at += 1 + (byte_at(text, at) == BACKSLASH)
    return at + 1


@subroutine
def skip_scalar(text: bytes, at: int) -> int:
    """The end of a value that no column needs, if it is plainly valid."""
    word = word_at(text, at)
    if word & 0xFF == QUOTE:
        at += 1
        while SPACE <= byte_at(text, at) < 0x80 and byte_at(text, at) not in (QUOTE, BACKSLASH):
            at += 1
        return at + 1 if byte_at(text, at) == QUOTE else GIVE_UP
    if word & 0xFFFFFFFF in (NULL, TRUE) or word & 0xFFFFFFFFFF == FALSE:
        return at + 4 + (word & 0xFFFFFFFFFF == FALSE)
    value, at = number_at(text, at)
    return GIVE_UP if np.isnan(value) else at
