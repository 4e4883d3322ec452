"""Compiled steps through JSON text: spaces, numbers and strings. Only kernels call them."""

from fractions import Fraction

import numpy as np

from app.scoring.fast_json.intrinsics import SPAN, differences, lowest_bit, outside, word_at
from models.core.jit import inlined, subroutine

#: NUL is valid nowhere in JSON, so every loop stops here without checking the length.
PADDING = bytes(2 * SPAN)
GIVE_UP = -1
QUOTE, BACKSLASH, COMMA, COLON, MINUS, PLUS, POINT, ZERO, NINE, SPACE = b'"\\,:-+.09 '
OPEN_ROW, CLOSE_ROW, OPEN_LIST, CLOSE_LIST, LOWER_E, TAB, LF, CR = b"{}[]e\t\n\r"
NULL, TRUE, FALSE = (int.from_bytes(word, "little") for word in (b"null", b"true", b"false"))

_MAX_DIGITS = 18
_MAX_DECIMALS = 24
_MAX_EXPONENT = 100
_WHOLE_POWERS = 10 ** np.arange(9)
_TENS = [Fraction(10) ** power for power in range(-_MAX_EXPONENT, _MAX_EXPONENT + 1)]
#: Each power of ten as the nearest double, and what that leaves over.
_POWERS = np.array([(float(ten), float(ten - Fraction(float(ten)))) for ten in _TENS])


@inlined
def byte_at(text: bytes, at: int) -> int:
    return word_at(text, at) & 0xFF


@inlined
def skip_space(text: bytes, at: int) -> int:
    byte = byte_at(text, at)
    while byte <= SPACE and (byte == SPACE or byte == LF or byte == CR or byte == TAB):  # noqa: SIM109
        at += 1
        byte = byte_at(text, at)
    return at


@inlined
def mark_at(text: bytes, at: int) -> tuple[int, int]:
    """The next byte that is no space, and the place after it."""
    at = skip_space(text, at)
    return byte_at(text, at), at + 1


@inlined
def starts_with(text: bytes, at: int, other: bytes, start: int, length: int) -> bool:
    """Whether the text goes on as `other` does from `start`, for this many bytes."""
    while length > SPAN:
        if differences(text, at, other, start):
            return False
        at, start, length = at + SPAN, start + SPAN, length - SPAN
    return lowest_bit(differences(text, at, other, start)) >= length


@inlined
def _value_of(word: int, count: int) -> int:
    """The number that a word's first digits spell, from none of them to all eight."""
    half_shift = 32 - 4 * count  # No processor shifts by all 64 bits at once.
    word = (word << half_shift) << half_shift
    word = ((word & 0x0F0F0F0F0F0F0F0F) * (10 * 2**8 + 1)) >> 8
    word = ((word & 0x00FF00FF00FF00FF) * (100 * 2**16 + 1)) >> 16
    return ((word & 0x0000FFFF0000FFFF) * (10_000 * 2**32 + 1)) >> 32


@inlined
def _append_eight(total: int, text: bytes, at: int, count: int) -> int:
    return total * _WHOLE_POWERS[np.uint64(count)] + _value_of(word_at(text, at), count)


@inlined
def _append_digits(total: int, text: bytes, at: int, count: int) -> int:
    """Up to 24 digits. Doubles have 15 to 18, so a loop's end would be guessed wrong."""
    if count <= 8:
        return _append_eight(total, text, at, count)
    total = _append_eight(total, text, at, 8)
    total = _append_eight(total, text, at + 8, min(count, 16) - 8)
    return _append_eight(total, text, at + 16, max(count, 16) - 16)


@inlined
def _halves(value: float) -> tuple[float, float]:
    scaled = value * (2.0**27 + 1)
    high = scaled - (scaled - value)
    return high, value - high


@inlined
def _nearest(digits: int, exponent: int) -> float:
    """The double nearest to digits * 10^exponent, or NaN if that is too close to a tie to tell."""
    # This could be 2^53, but doubles in full lie on both sides of that, which is slow to branch on.
    if digits < 10**14 and -22 <= exponent <= 0:
        return digits / _POWERS[np.uint64(_MAX_EXPONENT - exponent), 0]  # Both are exact.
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


@inlined
def _exponent_at(text: bytes, at: int) -> tuple[int, int]:
    """The power of ten after an `e`, and its end. One that is not valid reads as too large."""
    sign = byte_at(text, at)
    at += sign in (MINUS, PLUS)
    count = lowest_bit(outside(text, at, ZERO, NINE))
    if not 0 < count <= 3:
        return 10 * _MAX_EXPONENT, at
    power = _append_eight(0, text, at, count)
    return -power if sign == MINUS else power, at + count


@inlined
def _significant_digits(text: bytes, at: int, end: int) -> int:
    count = 0
    for place in range(at, end):
        byte = byte_at(text, place)
        count += byte > ZERO or (byte == ZERO and count > 0)
    return count


@inlined
def _digits_around_point(text: bytes, at: int, whole: int, decimals: int) -> int:
    """A number's digits as one whole number, or `GIVE_UP` if they are too many."""
    count = whole + decimals
    if count <= 8:
        before_point = (256 << (8 * whole - 8)) - 1
        word = (word_at(text, at) & before_point) | (word_at(text, at + 1) & ~before_point)
        return _value_of(word, count)
    if whole > _MAX_DIGITS or decimals > _MAX_DECIMALS:
        return GIVE_UP
    if count > _MAX_DIGITS and _significant_digits(text, at, at + count + 1) > _MAX_DIGITS:
        return GIVE_UP
    return _append_digits(_append_digits(0, text, at, whole), text, at + whole + 1, decimals)


@inlined
def number_at(text: bytes, at: int) -> tuple[float, int]:
    """A JSON number and its end. NaN means that it is not one, or not a plain one.

    One look finds where its parts end, so that the next cell need not wait for this one's digits.
    """
    negative = byte_at(text, at) == MINUS
    marks = outside(text, at, ZERO, NINE) ^ negative
    first, end = at + negative, at + lowest_bit(marks)
    whole, decimals = end - first, 0
    if whole == 0 or (whole > 1) & (byte_at(text, first) == ZERO):
        return np.nan, at
    if byte_at(text, end) == POINT:
        end = at + lowest_bit(marks & (marks - 1))
        decimals = end - first - whole - 1
        if decimals == 0:
            return np.nan, at
    digits = _digits_around_point(text, first, whole, decimals)
    if digits == GIVE_UP:
        return np.nan, at
    exponent = -decimals
    if byte_at(text, end) | 0x20 == LOWER_E:
        power, end = _exponent_at(text, end + 1)
        exponent += power
        if abs(exponent) > _MAX_EXPONENT:
            return np.nan, at
    return _nearest(digits, exponent) * (1 - 2 * negative), end


@inlined
def token_end(text: bytes, at: int) -> int:
    """The end of a string or a bare word, which may yet prove not to be valid."""
    if byte_at(text, at) != QUOTE:
        while byte_at(text, at) > COMMA and byte_at(text, at) not in (CLOSE_ROW, CLOSE_LIST):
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
