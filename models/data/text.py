"""Text as sparse word counts."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import groupby, pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from models.core.arrays import Floats, Integers, Mask

#: A longer run of letters is cut into tokens of this length.
MAX_TOKEN_LENGTH = 64

_ASCII_TOKEN = re.compile(rf"[a-z0-9_]{{1,{MAX_TOKEN_LENGTH}}}|\$")
# Soft hyphens, joiners, direction marks and variation selectors do not change a word.
_INVISIBLE = re.compile(r"[\xad\u034f\u200c-\u200f\u2060\ufe00-\ufe0f\ufeff\U000e0100-\U000e01ef]")
_HAN = r"\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# Scripts written without spaces: Han, Thai, Lao, Burmese, Khmer and kana.
_UNSPACED = rf"{_HAN}\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff"
_IDEOGRAPH = re.compile(f"[{_HAN}]")


class Words(NamedTuple):
    """The arrays of a CSR matrix of counts, which cost far less to build than SciPy's class.

    `missing`, of shape (n_rows, n_texts), tells a missing text from one with no known word. It
    may be `None` where no text is missing.
    """

    starts: Integers
    indices: NDArray[np.int32]
    counts: Floats
    width: int
    missing: Mask | None = None

    @classmethod
    def from_matrix(cls, matrix: sparse.csr_array, missing: Mask | None = None) -> Self:
        return cls(
            matrix.indptr.astype(np.int64, copy=False),
            matrix.indices.astype(np.int32, copy=False),
            matrix.data.astype(np.float64, copy=False),
            matrix.shape[1],
            missing,
        )

    @classmethod
    def join(cls, texts: Sequence[Self]) -> Self:
        """The words of several text columns, side by side."""
        if len(texts) == 1:
            return texts[0]
        counts = sparse.hstack([text.matrix() for text in texts], format="csr")
        present = np.zeros((counts.shape[0], 1), np.bool_)
        missing = [present if text.missing is None else text.missing for text in texts]
        return cls.from_matrix(counts, np.hstack(missing))

    def take(self, rows: Integers) -> Self:
        missing = None if self.missing is None else self.missing[rows]
        return self.from_matrix(self.matrix()[rows], missing)

    def matrix(self) -> sparse.csr_array:
        """A copy, since SciPy sorts entries in place and would part counts from their words."""
        shape = (len(self.starts) - 1, self.width)
        return sparse.csr_array((self.counts, self.indices, self.starts), shape=shape, copy=True)


def tokenize(text: str) -> list[str]:
    """Words without case, and symbols. Where a script has no spaces, pairs of characters.

    >>> tokenize("Win $5, Zoë!"), tokenize("免费奖")
    (['win', '$', '5', 'zoë'], ['免费', '费奖', '免', '费', '奖'])
    """
    if text.isascii():
        return _ASCII_TOKEN.findall(text.lower())
    patterns = _patterns()
    # Normalizing takes time quadratic in a run of combining marks.
    text = patterns.piled_marks.sub(r"\1", _INVISIBLE.sub("", text))
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    tokens: list[str] = []
    for unspaced, word in patterns.token.findall(text):
        tokens += [word] if word else _pairs(patterns.character.findall(unspaced))
    return tokens


def _pairs(characters: list[str]) -> list[str]:
    """Neighbouring characters, and each ideograph alone, since one can be a word."""
    pairs = [first + second for first, second in pairwise(characters)]
    return [*pairs, *filter(_IDEOGRAPH.match, characters)] if pairs else characters


class _Patterns(NamedTuple):
    token: re.Pattern[str]
    character: re.Pattern[str]
    piled_marks: re.Pattern[str]


@cache
def _patterns() -> _Patterns:
    """`re` has no class for combining marks or symbols, so list them from Unicode's tables."""
    ranges = dict.fromkeys(("Mn", "Mc", "Me", "Sc", "So"), "")
    for category, run in groupby(map(chr, range(0x20000)), unicodedata.category):
        if category in ranges:
            members = list(run)
            ranges[category] += f"{members[0]}-{members[-1]}"
    marks = ranges["Mn"] + ranges["Mc"] + ranges["Me"]
    # A first, cheap test spares most characters the long lists.
    mark = rf"(?:(?=[^\x00-\u02ff])[{marks}])"
    symbol = f"(?=[^ ])[{ranges['Sc']}{ranges['So']}]"
    character = rf"(?=\w)[{_UNSPACED}]{mark}*"
    letter = rf"[^\W{_UNSPACED}]"
    word = f"{letter}(?:{letter}|{mark}){{0,{MAX_TOKEN_LENGTH - 1}}}"
    piled = rf"[{marks}\uff9e\uff9f]"
    return _Patterns(
        re.compile(f"((?:{character})++)|({word}|{symbol})"),
        re.compile(character),
        re.compile(rf"(?=\W|[\uff9e\uff9f])({piled}{{30}}){piled}+"),
    )
