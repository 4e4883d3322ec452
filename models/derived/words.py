"""A text as numbers: its length, and the scores of a ridge model on its TF-IDF weights."""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from models.core.arrays import Array, Floats, Integers
from models.core.jit import inlined, kernel, reads, subroutine, writes
from models.core.stored import Stored, require
from models.data.text import Words
from models.derived.targets import FOLDS, Targets

#: The inverse of the ridge penalty, as scikit-learn's `C`, for classes and for a regression.
_FREEDOM, _REGRESSION_FREEDOM = 6.0, 0.7
_PASSES = 6
#: With many classes, only the commonest words are kept, so that this many coefficients suffice.
_MOST_COEFFICIENTS = 2_000_000
_LEFT_OUT = -1


@dataclass(frozen=True, eq=False)
class WordScores(Stored, tag="word_scores"):
    """`slots` gives each word of the vocabulary its row in `rarities` and `coefficients`, or -1."""

    slots: Array
    rarities: Floats
    coefficients: Array
    base: Floats

    @property
    def width(self) -> int:
        return len(self.base) + 1

    def fill(self, words: Words, first_word: int, values: Floats, start: int) -> None:
        """Write the scores and the length into the columns of `values` from `start` on."""
        model = (self.slots, self.rarities, self.coefficients, self.base)
        _fill.compiled(*words[:3], first_word, *model, values, start)

    def check(self, vocabulary: int) -> None:
        kept = len(self.rarities)
        fits = self.slots.shape == (vocabulary,) and (self.slots < kept).all()
        require(fits and self.coefficients.shape == (kept, len(self.base)), "its words differ")


def learn_words(
    words: Words, first_word: int, vocabulary: int, targets: Targets, seed: int
) -> tuple[WordScores, Floats]:
    """The mean of one model for each fold, and each row's cells by the model that left it out."""
    base = targets.scores(targets.prior) if targets.classes else targets.prior
    slots, rarities = _keep_words(words, first_word, vocabulary, len(base))
    *matrix, lengths = _weigh(*words[:3], first_word, slots, rarities)
    random, weighed = np.random.default_rng(seed), np.flatnonzero(targets.weights)
    order = np.concatenate([random.permutation(weighed) for _ in range(_PASSES)])
    freedom = targets.weights * (_FREEDOM if targets.classes else _REGRESSION_FREEDOM)
    is_binary = len(targets.classes) == 2
    goals = (targets.values == targets.positive if is_binary else targets.values).astype(float)
    mean, cells = np.zeros((len(rarities), len(base))), np.empty((len(lengths), len(base) + 1))
    for fold in range(FOLDS):
        coefficients, held = np.zeros_like(mean), targets.folds == fold
        rows = order[~held[order]]
        _fit(*matrix, rows, goals, freedom, bool(targets.classes), base, coefficients)
        _score_rows(*matrix, np.flatnonzero(held), coefficients, base, cells)
        mean += coefficients / FOLDS
    cells[:, -1] = lengths
    return WordScores(slots, rarities, mean, base), cells


def _keep_words(
    words: Words, first_word: int, vocabulary: int, scores: int
) -> tuple[Array, Floats]:
    """A word of one text is left out, as it would be of a new text. Rarity is the smoothed IDF."""
    texts = np.bincount(words.indices, minlength=words.width)[first_word : first_word + vocabulary]
    commonest = np.argsort(-texts, kind="stable")[: _MOST_COEFFICIENTS // scores]
    kept = commonest[texts[commonest] > 1]
    slots = np.full(vocabulary, _LEFT_OUT, np.int32)
    slots[kept] = np.arange(len(kept))
    return slots, 1 + np.log(len(words.starts) / (1 + texts[kept]))


_SPARSE = (reads(np.int64), reads(np.int32), reads(float))
_WEIGHING = (*_SPARSE, numba.int64, reads(np.int32), reads(float))


@subroutine
def _tf_idf(
    starts: Integers, words: Array, counts: Floats, first_word: int, slots: Array, rarities: Floats
) -> Any:
    """The arrays of a CSR matrix whose rows have unit length, and each row's count of words."""
    ends, lengths = np.zeros(len(starts), np.int64), np.zeros(len(starts) - 1)
    kept, weights, end = np.empty(len(words), np.int32), np.empty(len(words)), 0
    for row in range(len(lengths)):
        squares = 0.0
        for at in range(starts[row], starts[row + 1]):
            word, count = words[at] - first_word, counts[at]
            if 0 <= word < len(slots) and slots[word] >= 0:
                weight = rarities[slots[word]] * (1 + np.log(count) if count > 1 else 1.0)
                kept[end], weights[end] = slots[word], weight
                squares += weight * weight
                lengths[row] += count
                end += 1
        for at in range(ends[row], end):
            weights[at] /= np.sqrt(squares)
        ends[row + 1] = end
    return ends, kept, weights, lengths


@kernel(_WEIGHING)
def _weigh(
    starts: Integers, words: Array, counts: Floats, first_word: int, slots: Array, rarities: Floats
) -> Any:
    return _tf_idf(starts, words, counts, first_word, slots, rarities)


@inlined
def _score(
    words: Array, weights: Floats, start: int, end: int, coefficients: Floats, base: Floats,
    scores: Floats,
) -> None:  # fmt: skip
    if len(base) == 1:
        total = base[0]
        for at in range(np.uint64(start), np.uint64(end)):
            total += weights[at] * coefficients[np.uint32(words[at]), 0]
        scores[0] = total
        return
    for output in range(len(base)):
        scores[output] = base[output]
    for at in range(np.uint64(start), np.uint64(end)):
        word, weight = np.uint32(words[at]), weights[at]
        for output in range(len(base)):
            scores[output] += weight * coefficients[word, output]


@kernel((*_SPARSE, reads(np.int64), reads(float, 2), reads(float), writes(float, 2)))
def _score_rows(
    starts: Integers, words: Array, weights: Floats, rows: Integers, coefficients: Floats,
    base: Floats, cells: Floats,
) -> None:  # fmt: skip
    for row in rows:
        _score(words, weights, starts[row], starts[row + 1], coefficients, base, cells[row])


@kernel(
    (*_WEIGHING, reads(float, 2), reads(float), writes(float, 2), numba.int64),
    serving=True,
)
def _fill(
    starts: Integers, words: Array, counts: Floats, first_word: int, slots: Array, rarities: Floats,
    coefficients: Floats, base: Floats, values: Floats, start: int,
) -> None:  # fmt: skip
    ends, kept, weights, lengths = _tf_idf(starts, words, counts, first_word, slots, rarities)
    for row in range(len(values)):
        _score(kept, weights, ends[row], ends[row + 1], coefficients, base, values[row, start:])
        values[row, start + len(base)] = lengths[row]


@inlined
def _to_errors(scores: Floats, goal: float, has_classes: bool) -> None:
    """Turn a row's scores into its target less its prediction."""
    if len(scores) == 1:
        scores[0] = goal - (1 / (1 + np.exp(-scores[0])) if has_classes else scores[0])
        return
    top, total = -np.inf, 0.0
    for output in range(len(scores)):
        top = max(top, scores[output])
    for output in range(len(scores)):
        scores[output] = np.exp(scores[output] - top)
        total += scores[output]
    for output in range(len(scores)):
        scores[output] = (output == goal) - scores[output] / total


@kernel(
    (*_SPARSE, reads(np.int64), reads(float), reads(float), numba.boolean, reads(float),
     writes(float, 2))
)  # fmt: skip
def _fit(
    starts: Integers, words: Array, weights: Floats, rows: Integers, goals: Floats,
    freedom: Floats, has_classes: bool, base: Floats, coefficients: Floats,
) -> None:  # fmt: skip
    """Stochastic dual coordinate ascent (Shalev-Shwartz and Zhang 2013), a step for each of `rows`.

    At the optimum, the coefficients are the sum of the rows, each times its freedom and its error.
    Each step moves one row's error towards that, by as much as the loss's curvature makes safe.
    """
    curvature = 0.25 if has_classes else 1.0
    errors, step = np.zeros((len(goals), len(base))), np.empty(len(base))
    for row in rows:
        _score(words, weights, starts[row], starts[row + 1], coefficients, base, step)
        _to_errors(step, goals[row], has_classes)
        for output in range(len(base)):
            change = (step[output] - errors[row, output]) / (1 + curvature * freedom[row])
            errors[row, output] += change
            step[output] = change * freedom[row]
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            word, weight = np.uint32(words[at]), weights[at]
            for output in range(len(base)):
                coefficients[word, output] += weight * step[output]
