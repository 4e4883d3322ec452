"""Reads a file that is posted to a predict route."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from app.core.settings import Settings
from app.reading.cells import Mark
from app.reading.formats.detection import code_page_of, open_source
from app.reading.names import find_name, match_names, with_invented_names
from app.reading.numbers import NUMBER_LIKE, Punctuation, agreed_decimal
from app.reading.options import ReadOptions
from app.reading.source import PLACE, SizeLimit, as_text, key
from app.reading.tables import TableBuilder, Wanted, rule_for
from models.core.notice import Notice
from models.data.table import Kind, Table


@dataclass(eq=False)
class FileTable(Table):
    """`notices` say what the reader skipped or assumed, and `ids` are cells as they were sent."""

    notices: tuple[Notice, ...] = ()
    ids: Sequence[Any] = ()


def read_table(
    content: bytes,
    kinds: Mapping[str, Kind],
    reading: Mapping[str, Any] | None,
    settings: Settings,
    options: ReadOptions | None = None,
    id_column: str | None = None,
) -> FileTable:
    """The columns in `kinds`, for a model whose dataset was read as `reading` says."""
    options = options or ReadOptions()
    limit = SizeLimit.of(settings, "max_prediction_bytes")
    with open_source(
        io.BytesIO(content), options, settings, limit, code_page_of(reading or {}), kinds
    ) as source:
        is_empty_list = not source.names and source.unit == "row"
        names = with_invented_names(source.names)
        if is_empty_list and next(source.chunks, None) is None:
            names = list(kinds)
        keys = dict(zip(kinds, map(key, match_names(kinds, names)), strict=True))
        place = find_name(id_column, names) if id_column else None
        id_keys = [] if place is None else [key(place)]
        kept = dict.fromkeys([*keys.values(), *id_keys, PLACE])
        chunks = [chunk.select(*kept) for chunk in source.chunks]
    proven = {n: _proven_decimal(chunks, k) for n, k in keys.items() if kinds[n] == "number"}
    agreed = agreed_decimal([source.reading.get("decimal"), *proven.values()])
    own = source.reading | {"missing": options.missing or (), "marks_named": True}
    wanted = [
        Wanted(
            name,
            kind,
            keys[name],
            rule_for(own, reading or {}, options.decimal or proven.get(name) or agreed, name),
        )
        for name, kind in kinds.items()
    ]
    builder, start = TableBuilder(sum(map(len, chunks)), wanted, source.unit), 0
    for chunk in chunks:
        builder.read(chunk, start, range(len(wanted)))
        start += len(chunk)
    table = builder.finish()
    ids = [cell for id_key in id_keys for chunk in chunks for cell in chunk[id_key].to_list()]
    return FileTable(table.columns, table.values, tuple(source.notices), ids)


def _proven_decimal(chunks: Sequence[pl.DataFrame], column: str) -> Mark | None:
    texts = [as_text(chunk[column]) for chunk in chunks if chunk[column].dtype != pl.Float64]
    if not texts:
        return None
    cells = pl.concat(texts)
    return Punctuation.of(cells.filter(cells.str.contains(NUMBER_LIKE))).decimal
