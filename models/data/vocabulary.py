"""Counts a fixed set of words in texts, with no Python object for any word."""

import secrets
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numba
import numpy as np

from models.core.arrays import Array, Integers
from models.core.jit import inlined, kernel, reads, writes
from models.data.text import MAX_TOKEN_LENGTH, Words, tokenize

_EMPTY = -1
#: So that nobody can choose words that all fall in one slot.
_MIXER = secrets.randbits(62) | 1
#: Each byte as it is in a token, or 0 if it is in none. `tokenize` has the rule.
_FOLDED = np.array(
    [ord("".join(tokenize(chr(byte))) or "\0") if byte < 128 else byte for byte in range(256)],
    np.uint8,
)
_ALONE = ord("$")


class Texts(NamedTuple):
    """Texts end to end. Those beyond ASCII are already tokens, with spaces between them."""

    content: Array
    ends: Integers

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        plain = [(text if text.isascii() else " ".join(tokenize(text))).encode() for text in texts]
        content = np.frombuffer(b"".join(plain), np.uint8)
        return cls(content, np.array([*accumulate(map(len, plain))], np.int64))


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        encoded = [word.encode() for word in words]
        self._words = np.frombuffer(b"".join(encoded), np.uint8)
        self._starts = np.array([0, *accumulate(map(len, encoded))], np.int64)
        self._slots = np.full(4 << len(words).bit_length(), _EMPTY, np.int32)
        _fill_slots(self._words, self._starts, _MIXER, self._slots)

    def count(self, texts: Texts, others: bool = False) -> Words:
        """A row for each text, with its words in the order in which they first come.

        With `others`, a last column counts all the words that are not in the vocabulary.
        """
        counted = _count.compiled(*texts, self._words, self._starts, _MIXER, self._slots, others)
        return Words(counted[0], counted[1], counted[2], len(self._starts) - 1 + others)


@inlined
def _mix(mixed: int, byte: int, mixer: int) -> int:
    return (mixed + byte) * mixer


@kernel((reads(np.uint8), writes(np.int64), numba.int64, writes(np.int32)), serving=True)
def _fill_slots(words: Array, starts: Integers, mixer: int, slots: Array) -> None:
    for word in range(len(starts) - 1):
        mixed = 0
        for at in range(starts[word], starts[word + 1]):
            mixed = _mix(mixed, words[at], mixer)
        slot = (mixed >> 32) & (len(slots) - 1)
        while slots[slot] != _EMPTY:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = word


@inlined
def _token_at(content: Array, at: int, end: int, mixer: int) -> tuple[int, int]:
    """The end of the token that starts here, and its hash."""
    if content[at] == _ALONE:
        return at + 1, _mix(0, _ALONE, mixer)
    mixed, characters = 0, 0
    while at < end:
        byte = _FOLDED[content[np.uint64(at)]]
        characters += byte & 0xC0 != 0x80  # The other bytes go on with a character of UTF-8.
        if byte == 0 or byte == _ALONE or characters > MAX_TOKEN_LENGTH:
            break
        mixed, at = _mix(mixed, byte, mixer), at + 1
    return at, mixed


@inlined
def _look_up(
    content: Array, at: int, end: int, mixed: int, words: Array, starts: Integers, slots: Array
) -> int:
    slot = (mixed >> 32) & (len(slots) - 1)
    while slots[slot] != _EMPTY:
        word = slots[slot]
        start, differs = starts[word], starts[word + 1] - starts[word] != end - at
        for offset in range(0 if differs else end - at):
            differs |= _FOLDED[content[np.uint64(at + offset)]] != words[np.uint64(start + offset)]
        if not differs:
            return word
        slot = (slot + 1) & (len(slots) - 1)
    return _EMPTY


@kernel(
    (
        reads(np.uint8),
        writes(np.int64),
        reads(np.uint8),
        writes(np.int64),
        numba.int64,
        writes(np.int32),
        numba.boolean,
    ),
    serving=True,
)
def _count(
    content: Array,
    ends: Integers,
    words: Array,
    starts: Integers,
    mixer: int,
    slots: Array,
    others: bool,
) -> Any:
    row_starts = np.zeros(len(ends) + 1, np.int64)
    indices, counts = np.empty(len(content), np.int32), np.empty(len(content))
    # Each word's latest entry. It is not cleared, which would cost more than a short text does.
    latest = np.empty(len(starts), np.int64)
    at, entries = 0, 0
    for row in range(len(ends)):
        while at < ends[row]:
            if _FOLDED[content[at]] == 0:
                at += 1
                continue
            end, mixed = _token_at(content, at, ends[row], mixer)
            word, at = _look_up(content, at, end, mixed, words, starts, slots), end
            if word == _EMPTY:
                if not others:
                    continue
                word = len(starts) - 1
            entry = latest[word]
            if row_starts[row] <= entry < entries and indices[entry] == word:
                counts[entry] += 1
            else:
                indices[entries], counts[entries], latest[word] = word, 1, entries
                entries += 1
        row_starts[row + 1] = entries
    return row_starts, indices[:entries].copy(), counts[:entries].copy()
