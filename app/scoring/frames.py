"""Scored rows as a table, and that table as CSV, JSON, Parquet or Arrow."""

import io
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from app.scoring.explanations import Explained
from app.scoring.file_formats import Format
from app.scoring.records import Scored
from app.scoring.text_writer import TEXT_ENDS, text_pieces
from app.scoring.unusual import UnusualCells
from models.base.model import Model

#: Cells in memory at a time, while scoring and while writing Parquet.
BLOCK_CELLS = 2**20


def block_rows(columns: int) -> int:
    return max(BLOCK_CELLS // columns, 1)


def result_frame(
    model: Model, scored: Scored, kept: Iterable[pl.Series] = (), explained: Explained | None = None
) -> pl.DataFrame:
    if model.classes:
        results = [pl.Series("label", model.classes, pl.Enum(model.classes)).gather(scored.decided)]
        for position, label in enumerate(model.classes):
            results.append(pl.Series(f"probability_{label}", scored.answers[:, position]))
    else:
        results = [pl.Series("value", scored.answers[:, 0])]
    results.append(_warnings(scored.findings, len(scored.decided)))
    if explained:
        results += _explanations(explained)
    return pl.DataFrame([*_renamed_apart(list(kept), results), *results])


def write_frame(frame: pl.DataFrame, format: Format) -> bytes:
    if format in TEXT_ENDS:
        return b"".join([*text_pieces(frame, format, is_first=True), TEXT_ENDS[format]])
    buffer = io.BytesIO()
    if format == "parquet":
        with_plain_text(frame).write_parquet(buffer)
    else:
        with_plain_text(frame).write_ipc_stream(buffer, compat_level=pl.CompatLevel.oldest())
    return buffer.getvalue()


def with_plain_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Labels and reasons are enums, which some readers refuse, and absent warnings untyped."""
    return frame.with_columns(
        (pl.selectors.enum() | pl.selectors.by_dtype(pl.Null)).cast(pl.String)
    )


def _explanations(explained: Explained) -> Iterator[pl.Series]:
    names = pl.Series([*explained.names, None], dtype=pl.Enum(explained.names))
    amounts = np.where(explained.reasons < 0, np.nan, explained.reason_contributions)
    for at, reasons in enumerate(explained.reasons.T):
        yield names.gather(reasons % len(names)).alias(f"reason_{at + 1}")
        yield pl.Series(f"reason_{at + 1}_contribution", amounts[:, at], nan_to_null=True)
    if explained.wanted.contributions:
        yield pl.Series("base", explained.base)
        for name, contributions in zip(explained.names, explained.contributions.T, strict=True):
            yield pl.Series(f"contribution_{name}", contributions)


def _warnings(findings: list[UnusualCells], rows: int) -> pl.Series:
    if not findings:
        return pl.Series("warnings").clear(rows)
    places = np.concatenate([finding.rows for finding in findings])
    which = np.repeat(np.arange(len(findings)), [len(finding.rows) for finding in findings])
    texts = pl.Series([f"{finding.code}: {finding.column.name}" for finding in findings])
    listed = pl.DataFrame({"row": places, "text": texts.gather(which)})
    by_row = listed.group_by("row").agg(pl.col("text").str.join("; "))
    return _warnings([], rows).cast(pl.String).scatter(by_row["row"], by_row["text"])


def _renamed_apart(kept: list[pl.Series], results: list[pl.Series]) -> Iterator[pl.Series]:
    """A kept column that is called `label`, say, becomes `input_label`."""
    reserved = {column.name for column in results}
    taken = reserved | {column.name for column in kept}
    for column in kept:
        name = column.name
        while column.name in reserved and name in taken:
            name = f"input_{name}"
        yield column.alias(name)
