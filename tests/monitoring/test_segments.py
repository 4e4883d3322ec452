"""A segment gives back every cell as it was sent, however it is packed."""

from datetime import datetime
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from app.core.blobs.store import Blob
from app.monitoring.seen import Seen
from app.monitoring.segments import ANSWERS, INPUT, Entries, Stream, read_frame, stage
from app.scoring.cells import CellReader
from models.data.encoder import Encoder, Input

DAY = datetime(2024, 2, 29, 1, 2, 3)
COLUMNS = [
    (Input("note", "text", True, ("a",)), ["a\nb", None, "é"]),
    (Input("price", "number", True), [12.34, None, -0.5]),
    (Input("^.*$", "number", True), [1 / 3, 2.0**60, -0.0]),
    (Input("place", "category", True, ("b", "a")), ["a", None, "b"]),
    (Input("kind", "category", True, ("a", "b")), ["new", None, "a"]),
    (Input("shop", "category", True, ("a", "(other)"), ("p", "q")), ["q", None, "a"]),
    (Input("day", "date", True), [DAY, None, DAY]),
]


class Blobs(dict):
    read = dict.get

    def stage(self, pieces):
        name = str(len(self))
        self[name] = b"".join(pieces)
        return Blob(name, len(self[name]))


@pytest.mark.parametrize("columns", [COLUMNS, COLUMNS[:1]])
@pytest.mark.parametrize("rows", [1, 3, 300])
def test_inputs_come_back_as_sent_and_again_once_merged(columns, rows):
    encoder = Encoder(tuple(known for known, _ in columns))
    sent = [(cells * rows)[:rows] for _, cells in columns]
    as_json = [[DAY.isoformat() if cell == DAY else cell for cell in cells] for cells in sent]
    values = encoder.encode(CellReader(encoder, {}).from_columns(as_json)).values
    spelt = {at: [cell or "" for cell in sent[at]] for at in (0, 4) if at < len(sent)}
    ids = [2**60 + row for row in range(rows)]
    entries = Entries(SimpleNamespace(encoder=encoder))
    entries.add(Seen(values, np.zeros((rows, 2)), np.zeros(rows, np.int64), spelt, ids), 1)
    named = {INPUT + known.name: cells for known, cells in zip(encoder.inputs, sent, strict=True)}
    expected = pl.DataFrame({"id": list(map(str, ids))} | named)

    runtime, stream = SimpleNamespace(blobs=Blobs()), Stream("log", ANSWERS)
    staged = entries.stage(runtime, stream)
    for _ in range(2):
        figures, inputs = (read_frame(runtime, blob.id) for blob in staged.blobs)
        assert_frame_equal(inputs.fill_nan(None), expected, check_exact=True)
        staged = stage(runtime, stream, figures, inputs, "zstd")
