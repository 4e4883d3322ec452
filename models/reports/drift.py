"""How far new rows have moved from the training rows, by the population stability index (PSI)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Self

import numpy as np
from scipy.special import chdtrc, expit, logit

from models.base.model import Model
from models.core.arrays import Floats, Integers
from models.core.jit import kernel, reads
from models.core.notice import Notice
from models.core.stored import Stored
from models.data.duplicates import Hashes
from models.data.encoder import MAX_WORDS, Encoder, Input
from models.data.table import Table
from models.data.vocabulary import Vocabulary
from models.reports.fingerprints import fingerprints

EDGES = 9
PROBABILITY_EDGES = 5
MAX_LEVELS = 30
#: The index takes a logarithm, so an empty bin counts as this share.
LEAST_SHARE = 1e-4
MODERATE, LARGE = 0.1, 0.25
SIGNIFICANCE = 0.001

_SAMPLED_ROWS = 4096
#: Enough training rows to put the index's sampling error near 0.0001.
_COUNTED_ROWS = 100_000
_TILE = 96
_MAX_NAMED_COLUMNS = 20
_PSI = itemgetter("psi")


@dataclass(frozen=True, eq=False)
class NumberBins(Stored, tag="number_bins"):
    """Bins for some columns of a matrix, and the rows in each. The last count is of missing."""

    positions: Integers
    edges: Floats
    counts: Integers

    @classmethod
    def learn(cls, values: Floats, positions: Sequence[int], edges: Floats | None = None) -> Self:
        """Without `edges`, the bins are each column's deciles."""
        if edges is None:
            some = values.take(_some_rows(len(values)), axis=0)
            edges = np.array([_deciles(some[:, p]) for p in positions]).reshape(-1, EDGES)
        chosen = np.array(positions, np.int64)
        counted = _some_rows(len(values), _COUNTED_ROWS)
        return cls(chosen, edges, _count_bins(np.ascontiguousarray(values), counted, chosen, edges))

    def count(self, values: Floats) -> Integers:
        rows = np.arange(len(values))
        return _count_bins(np.ascontiguousarray(values), rows, self.positions, self.edges)

    def shifts(self, counts: Floats) -> dict[int, dict[str, Any]]:
        shifts = _shifts(self.counts, counts.reshape(self.counts.shape))
        return dict(zip(self.positions.tolist(), shifts, strict=True))


@dataclass(frozen=True, eq=False)
class LevelBins(Stored, tag="level_bins"):
    """The counts of a category's commonest levels or a text's words, then the rest, and missing.

    `novel` counts the cells or words, among the rest, that would have been unknown to a model of
    the other rows. By Good and Turing's argument, new rows hold that share of unknown ones.
    """

    position: int
    levels: tuple[str, ...]
    counts: tuple[float, ...]
    novel: float | None = None

    @classmethod
    def learn(cls, table: Table, position: int) -> Self:
        levels, counts, missing = _tally(table, position)
        order = np.argsort(-counts, kind="stable")
        kept = counts[order[:MAX_LEVELS]].tolist()
        binned = (*kept, float(counts.sum() - sum(kept)), missing)
        is_novel = _sources(table, position) == 1
        if table.columns[position].kind == "text":
            is_novel[order[MAX_WORDS:]] = True
        novel = float((counts * is_novel)[order[MAX_LEVELS:]].sum())
        return cls(position, tuple(levels[i] for i in order[:MAX_LEVELS]), binned, novel)

    def count(self, table: Table, trained: Input) -> Floats:
        """As `counts`, and then how many of the rest are unknown."""
        if trained.kind == "text":
            return self._count_words(table, trained)
        levels, counts, missing = _tally(table, self.position)
        common, rest = Input("", "category", False, self.levels), len(self.levels)
        # A rare level's code is -1, which wraps round to the bin for the rest.
        bins = np.array([common.code(level) for level in levels], np.int64) % (rest + 1)
        unknown = sum(
            counts[i] for i in np.flatnonzero(bins == rest) if trained.code(levels[i]) < 0
        )
        return np.append(np.bincount(bins, counts, rest + 1), [missing, unknown])

    def _count_words(self, table: Table, trained: Input) -> Floats:
        """In kernels, since a server does this every second and Python would stall its requests."""
        texts = table.columns[self.position].texts
        rows = np.bincount(table.positions(self.position), minlength=len(texts.ends))
        binned = rows @ Vocabulary(self.levels).count(texts, others=True).matrix()
        unknown = (rows @ trained.vocabulary.count(texts, others=True).matrix())[-1]
        unknown -= binned[:-1] @ [word not in trained.codes for word in self.levels]
        return np.append(binned, [rows[-1], unknown])

    def shift(self, counts: Floats, trained: Input) -> dict[str, Any]:
        """Unknown levels get a bin apart from the rare ones, once they outnumber those expected."""
        before, after = np.array([*self.counts, 0]), np.append(counts[:-1], 0)
        rest, unknown = len(self.levels), counts[-1]
        expected = self._expected_unknown(trained)
        if unknown * before.sum() > expected * after.sum():
            before[[rest, -1]] += [-expected, expected]
            after[[rest, -1]] += [-unknown, unknown]
        return _shifts(before[None], after[None])[0]

    def _expected_unknown(self, trained: Input) -> float:
        """Without `novel`, the most that it can have been: every rare level was met only once."""
        if self.novel is not None:
            return self.novel
        rest = self.counts[-2]
        is_cut_short = trained.kind == "text" and len(trained.levels) >= MAX_WORDS
        return rest if is_cut_short else min(rest, max(0, len(trained.codes) - len(self.levels)))


@dataclass(frozen=True, eq=False)
class Baseline(Stored, tag="baseline"):
    """What a version remembers of its training rows, whose dataset may since have been deleted."""

    numbers: NumberBins
    levels: tuple[LevelBins, ...]
    scores: tuple[NumberBins, ...]
    fingerprints: Hashes

    @classmethod
    def learn(cls, table: Table, predictions: Floats | None, model: Model | None = None) -> Self:
        """From the rows that the `model` was fitted on, and the held-out `predictions`, if any.

        Neither kind of score is a fair reference alone. A flexible model is surer of its own rows
        than of new ones, and one with few distinct scores gives other ones in each fold.
        """
        # New rows are always later, so a date's shift would tell nothing.
        numeric = [p for p, c in enumerate(table.columns) if c.kind == "number" and not c.is_date]
        others = [p for p, column in enumerate(table.columns) if column.kind != "number"]
        fitted = None if model is None else model.predict(table.take(_some_rows(len(table))))
        return cls(
            NumberBins.learn(table.values, numeric),
            tuple(LevelBins.learn(table, position) for position in others),
            tuple(_score_bins(s) for s in (predictions, fitted) if s is not None and len(s)),
            np.sort(fingerprints(table)),
        )

    def count(self, table: Table, predictions: Floats, encoder: Encoder) -> Floats:
        """The rows in every bin, as one vector. Those of different rows add up."""
        parts = [
            self.numbers.count(table.values).ravel(),
            *(bins.count(table, encoder.inputs[bins.position]) for bins in self.levels),
            *(bins.count(predictions).ravel() for bins in self.scores),
        ]
        return np.concatenate(parts, dtype=np.float64)

    def drift(self, table: Table, predictions: Floats, encoder: Encoder) -> dict[str, Any]:
        return self.drift_of(self.count(table, predictions, encoder), encoder)

    def drift_of(self, counts: Floats, encoder: Encoder) -> dict[str, Any]:
        """Each column's shift, and that of the class that moved most from the nearer reference."""
        sizes = [self.numbers.counts.size, *(len(bins.counts) + 1 for bins in self.levels)]
        parts = iter(np.split(counts, np.cumsum(sizes + [b.counts.size for b in self.scores])))
        inputs, shifts = encoder.inputs, self.numbers.shifts(next(parts))
        shifts |= {b.position: b.shift(next(parts), inputs[b.position]) for b in self.levels}
        by_reference = [max(bins.shifts(next(parts)).values(), key=_PSI) for bins in self.scores]
        return {
            "scores": min(by_reference, key=_PSI, default=None),
            "columns": [{"column": inputs[p].name, **shifts[p]} for p in sorted(shifts)],
        }


def about_drift(drift: dict[str, Any], version: str) -> Iterator[Notice]:
    """A notice for each large shift, the scores' first. `version` says whose they are."""
    shifts = [drift["scores"]] if drift["scores"] else []
    shifts += sorted(drift["columns"], key=_PSI, reverse=True)
    for shift in [shift for shift in shifts if shift["level"] == "large"][:_MAX_NAMED_COLUMNS]:
        column = shift.get("column")
        what = "The scores have" if column is None else f"The column {column!r} has"
        message = f"{what} moved since {version} was trained (PSI {shift['psi']:.2f})."
        yield Notice("drift", message, column)


def _score_bins(scores: Floats) -> NumberBins:
    """Probabilities get wide bins. Deciles would tell how many trees voted, fewer out of bag."""
    outputs = scores.shape[1]
    if outputs == 1:
        return NumberBins.learn(scores, [0])
    positions = [1] if outputs == 2 else list(range(outputs))
    means = np.array([scores[:, p].mean() for p in positions]).clip(1e-9, 1 - 1e-9)
    edges = np.full((len(positions), EDGES), np.inf)
    log_odds = np.linspace(logit(means / 2), logit((1 + means) / 2), PROBABILITY_EDGES, axis=1)
    edges[:, :PROBABILITY_EDGES] = expit(log_odds)
    return NumberBins.learn(scores, positions, edges)


def _some_rows(rows: int, limit: int = _SAMPLED_ROWS) -> Integers:
    if rows <= limit:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, limit, replace=False))


def _shifts(before: Integers | Floats, after: Integers | Floats) -> list[dict[str, Any]]:
    """One for each row of bins."""
    counts, is_used = np.array([before, after], np.float64), before + after > 0
    totals = np.maximum(counts.sum(axis=2, keepdims=True), 1)
    old, new = np.maximum(counts / totals, LEAST_SHARE)
    indices = ((new - old) * np.log(new / old)).sum(axis=1)
    expected = totals * counts.sum(axis=0) / totals.sum(axis=0)
    statistics = (np.square(counts - expected) / np.where(is_used, expected, 1)).sum(axis=(0, 2))
    p_values = chdtrc(np.maximum(is_used.sum(axis=1) - 1, 1), statistics)
    return list(map(_shift, indices.tolist(), p_values.tolist()))


def _shift(psi: float, p_value: float) -> dict[str, Any]:
    """A few rows give a large index by chance, so a shift must also pass a chi-squared test."""
    level = "large" if psi >= LARGE else "moderate" if psi >= MODERATE else "stable"
    return {"psi": psi, "p_value": p_value, "level": level if p_value < SIGNIFICANCE else "stable"}


def _deciles(values: Floats) -> Floats:
    """Each bin's greatest value. A value that fills more than one decile gets a bin to itself."""
    ordered = np.sort(values[~np.isnan(values)])
    if not len(ordered):
        return np.zeros(EDGES)
    edges = ordered[(np.arange(1, EDGES + 1) * len(ordered) - 1) // (EDGES + 1)]
    repeats = edges[:-1] == edges[1:]
    starts_run = np.flatnonzero(repeats & np.append(True, ~repeats[:-1]))
    edges[starts_run] = np.nextafter(edges[starts_run], -np.inf)
    return edges


def _tally(table: Table, position: int) -> tuple[tuple[str, ...], Floats, float]:
    column, codes = table.columns[position], table.positions(position)
    counts = np.bincount(codes, minlength=len(column.levels) + 1).astype(np.float64)
    if column.kind == "category":
        return column.levels, counts[:-1], float(counts[-1])
    words, by_text = column.word_counts
    return words, counts @ by_text, float(counts[-1])


def _sources(table: Table, position: int) -> Integers:
    """For each level, the rows that hold it; for each word, the different texts that do."""
    column = table.columns[position]
    rows = np.bincount(table.positions(position), minlength=len(column.levels) + 1)
    if column.kind == "category":
        return rows[:-1]
    words, by_text = column.word_counts
    return np.bincount(by_text[np.flatnonzero(rows)].indices, minlength=len(words))


@kernel(
    (reads(np.float64, 2), reads(np.int64), reads(np.int64), reads(np.float64, 2)), serving=True
)
def _count_bins(values: Floats, rows: Integers, positions: Integers, edges: Floats) -> Integers:
    """Counting the cells above each edge, a tile of rows at a time, vectorizes."""
    counts, tile = (
        np.zeros((len(positions), EDGES + 2), np.int64),
        np.empty((len(positions), _TILE)),
    )
    for start in range(0, len(rows), _TILE):
        size = min(_TILE, len(rows) - start)
        for row in range(size):
            for column in range(len(positions)):
                tile[column, row] = values[rows[start + row], positions[column]]
        for column in range(len(positions)):
            left = 0
            for row in range(size):
                left += tile[column, row] == tile[column, row]
            counts[column, EDGES + 1] += size - left
            for edge in range(EDGES):
                above, limit = 0, edges[column, edge]
                for row in range(size):
                    above += tile[column, row] > limit
                counts[column, edge] += left - above
                left = above
            counts[column, EDGES] += left
    return counts
