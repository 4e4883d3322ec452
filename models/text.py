"""Text as sparse word counts."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from models.arrays import Floats, Integers

_WORD = re.compile(r"\w+")


class Words(NamedTuple):
    """The arrays of a CSR matrix of counts, which cost far less to build than SciPy's class."""

    starts: Integers
    indices: NDArray[np.int32]
    counts: Floats
    width: int

    @classmethod
    def from_matrix(cls, matrix: sparse.csr_array) -> Self:
        return cls(
            matrix.indptr.astype(np.int64, copy=False),
            matrix.indices.astype(np.int32, copy=False),
            matrix.data.astype(np.float64, copy=False),
            matrix.shape[1],
        )

    def matrix(self) -> sparse.csr_array:
        shape = (len(self.starts) - 1, self.width)
        return sparse.csr_array((self.counts, self.indices, self.starts), shape=shape)


def tokenize(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def count_words(documents: Iterable[list[str]], vocabulary: Mapping[str, int]) -> Words:
    """Count each document's tokens, skipping those outside the vocabulary."""
    starts = [0]
    indices: list[int] = []
    counts: list[int] = []
    for tokens in documents:
        found: dict[int, int] = {}
        for index in map(vocabulary.get, tokens):
            if index is not None:
                found[index] = found.get(index, 0) + 1
        indices += found
        counts += found.values()
        starts.append(len(indices))
    return Words(
        np.array(starts, np.int64),
        np.array(indices, np.int32),
        np.array(counts, np.float64),
        len(vocabulary),
    )
