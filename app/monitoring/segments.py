"""Writes and reads a log's segments, each a pair of tables with the same rows.

The figures have `key` and `at`; then `decided` and a column for each output, or else `outcome`.
The inputs have `id`, and each of the version's columns under `INPUT` and its name.

The figures are an Arrow file. The inputs are a line of JSON with their names and then a dataset's
`Part`, which is half the size.
"""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import length_hint
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
from sqlalchemy.orm import Session

from app.core.blobs.store import Blob, Pieces
from app.core.runtime import Runtime
from app.datasets.parts import Compression, Part
from app.monitoring.ids import keys_of, spell_ids
from app.monitoring.seen import Pile, Seen
from app.registry.logs import SegmentRow, hold_log
from models.base.model import Model
from models.core.arrays import Floats, Integers
from models.core.labels import USUAL_MARKS
from models.data.encoder import Input

ANSWERS, SHADOWED, LABELS, VALUES = "answers", "shadowed", "labels", "values"
#: Also keeps Polars from reading a user's name as a pattern.
INPUT = "input:"
_ID_BYTES = 64
_ARROW = b"ARROW1"


class Stream(NamedTuple):
    """What the rows of a segment have in common. See `SegmentRow`."""

    log: str
    kind: str
    version: int | None = None
    main: int | None = None
    canary: int | None = None
    shadow: int | None = None

    @classmethod
    def of(cls, row: SegmentRow) -> "Stream":
        return cls(*(getattr(row, name) for name in cls._fields))


@dataclass(frozen=True)
class Staged:
    stream: Stream
    first_at: int
    last_at: int
    rows: int
    blobs: list[Blob]


def stage(
    runtime: Runtime,
    stream: Stream,
    figures: pl.DataFrame,
    inputs: pl.DataFrame | None = None,
    compression: Compression = "lz4",
) -> Staged:
    contents = [_as_arrow(figures)]
    contents += [] if inputs is None else [_as_part(inputs, compression)]
    blobs: list[Blob] = []
    try:
        blobs.extend(runtime.blobs.stage(content) for content in contents)
    except Exception:
        runtime.blobs.discard(*(blob.id for blob in blobs))
        raise
    times = figures["at"].to_numpy()
    return Staged(stream, int(times.min()), int(times.max()), len(figures), blobs)


def publish(runtime: Runtime, db: Session, segments: Iterable[Staged]) -> None:
    """Add segments to their logs, unless those have been erased meanwhile."""
    for each in sorted(segments, key=lambda each: each.stream.log):
        if not hold_log(db, each.stream.log):
            runtime.blobs.release(db, *blob_ids([each]))
            continue
        kept = [runtime.blobs.keep(db, blob) for blob in each.blobs]
        extent = {"first_at": each.first_at, "last_at": each.last_at, "rows": each.rows}
        stored = dict(zip(("figures_blob", "inputs_blob"), kept, strict=False))
        size = sum(blob.size for blob in each.blobs)
        db.add(SegmentRow(**each.stream._asdict(), **extent, **stored, size=size))


def blob_ids(segments: Iterable[Staged]) -> list[str]:
    return [blob.id for each in segments for blob in each.blobs]


def read_frame(runtime: Runtime, blob_id: str | None) -> pl.DataFrame:
    assert blob_id is not None
    if (content := runtime.blobs.read(blob_id)).startswith(_ARROW):
        return pl.read_ipc(content)
    line, _, part = content.partition(b"\n")
    names = msgspec.json.decode(line)
    return Part.parse(part).cells(names)[names].cast({pl.selectors.enum(): pl.String})


def _as_arrow(frame: pl.DataFrame) -> Pieces:
    frame.write_ipc(buffer := io.BytesIO())
    return [buffer.getbuffer()]


def _as_part(frame: pl.DataFrame, compression: Compression) -> Pieces:
    return [msgspec.json.encode(frame.columns) + b"\n", *Part.of(frame, compression).pieces()]


class Entries:
    """The rows of one stream that are waiting to be logged."""

    def __init__(self, model: Model) -> None:
        self._pile = Pile(model)
        self._ids: list[Any] = []
        self._times: list[int] = []
        self._sizes: list[int] = []

    def add(self, seen: Seen, at: int) -> int:
        """Returns roughly how many bytes that takes."""
        ids = seen.ids or [None] * len(seen.decided)
        self._ids += ids
        self._times.append(at)
        self._sizes.append(len(ids))
        spelt = 0 if type(ids[0]) is int else sum(map(length_hint, ids))
        return self._pile.add(seen) + len(ids) * _ID_BYTES + spelt

    def stage(self, runtime: Runtime, stream: Stream) -> Staged:
        pile, ids = self._pile, spell_ids(self._ids)
        figures = {"key": keys_of(ids), "at": np.repeat(self._times, self._sizes)}
        figures["decided"] = pile.decided().astype(np.int32)
        figures |= {str(output): column for output, column in enumerate(pile.answers().T)}
        return stage(
            runtime, stream, pl.DataFrame(figures), pl.DataFrame({"id": ids} | _sent(pile))
        )


def outputs_of(figures: pl.DataFrame) -> Sequence[pl.Series]:
    return figures.drop("key", "at", "decided").get_columns()


def _sent(pile: Pile) -> dict[str, pl.Series]:
    """Each input as it was sent, once it had been read."""
    dense, columns = iter(pile.columns()), {}
    for position, known in enumerate(pile.model.encoder.inputs):
        if known.kind == "text":
            column = pl.Series(dtype=pl.String).clear(pile.rows)
        else:
            column = _decoded(known, next(dense))
        if runs := pile.spelt.get(position):
            rows: Integers = np.concatenate([np.arange(at, at + len(cells)) for at, cells in runs])
            gaps = {"", *filter(known.is_gap, USUAL_MARKS)}
            spelt = [None if cell in gaps else cell for _, cells in runs for cell in cells]
            texts = pl.Series(spelt, dtype=pl.String)
            column = column.cast(pl.String).scatter(rows, texts)
        columns[INPUT + known.name] = column
    return columns


def _decoded(known: Input, values: Floats) -> pl.Series:
    if known.kind == "number":
        return pl.Series(values)
    if known.kind == "date":
        microseconds = (pl.Series(values) * 1e6).round().cast(pl.Int64, strict=False)
        return microseconds.cast(pl.Datetime("us"))
    if not known.pooled and len(known.levels) < len(values):  # An enum stores all of its levels.
        positions = pl.Series(np.where(values >= 0, values, len(known.levels)).astype(np.uint32))
        return pl.Series([*known.levels, None], dtype=pl.Enum(known.levels)).gather(positions)
    codes = pl.Series(list(known.codes.values()), dtype=pl.Float64)
    levels = pl.Series(list(known.codes), dtype=pl.String)
    return pl.Series(values).replace_strict(codes, levels, default=None, return_dtype=pl.String)
