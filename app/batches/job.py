"""Scores a dataset a part at a time, into one stored result."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import polars as pl
from sqlalchemy.orm import Session

from app.batches.archive import pack, write_block
from app.batches.frames import block_rows, result_frame
from app.batches.tables import BatchRow
from app.datasets import service as datasets
from app.datasets.loading import iter_batches
from app.datasets.tables import DatasetRow
from app.jobs.handler import JobContext, Publish
from app.prediction.predictor import Predictor
from app.prediction.records import Version
from app.registry.service import resolve
from models.artifact import load_model
from models.table import Table

#: How many rows got each warning, by its code, column and message.
Tally = Counter[tuple[str, str, str]]


def run(job: JobContext, parts: Sequence[bytes]) -> Publish:
    runtime, payload = job.runtime, job.payload
    with runtime.transaction() as db:
        version = Version.of(resolve(db, payload["model"], payload["version"]))
        dataset = datasets.get(db, payload["dataset"])
    predictor = Predictor(version, load_model(runtime.blobs.read(version.artifact_blob)))
    with (
        tempfile.TemporaryDirectory(prefix="oddsmith-batch-") as folder,
        tempfile.TemporaryFile() as archive,
    ):
        warnings = _score_parts(job, predictor, dataset, Path(folder))
        columns = pack(Path(folder), archive)
        blob = runtime.blobs.stage(archive)
    about = {"model": version.model, "version": version.number, "dataset": dataset.id}

    def publish(db: Session) -> dict[str, Any]:
        stored = {"file_blob": runtime.blobs.keep(db, blob), "created_by": job.caller}
        db.add(BatchRow(id=job.job_id, rows=dataset.rows, columns=columns, **about, **stored))
        file = f"{runtime.settings.path_prefix}/api/v1/batches/{job.job_id}/file"
        return {**about, "rows": dataset.rows, "file": file, "warnings": warnings}

    return publish


def _score_parts(
    job: JobContext, predictor: Predictor, dataset: DatasetRow, folder: Path
) -> list[dict[str, Any]]:
    """Score as many parts at once as there are threads, and sum their warnings up."""
    starts = [0, *accumulate(rows for _, rows in dataset.parts)]
    kinds, reading, keep = predictor.cells.kinds, predictor.version.reading, job.payload["keep"]

    def score_part(part: int) -> Tally:
        only = slice(part, part + 1)
        [(table, kept)] = iter_batches(job.runtime, dataset, kinds, reading, keep, only)
        return _score(predictor, table, kept, starts[part], folder)

    totals: Tally = Counter()
    with ThreadPoolExecutor(job.threads) as threads:
        for part, tally in enumerate(threads.map(score_part, range(len(dataset.parts)))):
            totals += tally
            job.progress(starts[part + 1], dataset.rows, "scoring")
    return [
        {"code": code, "column": column, "message": f"In {rows:,} of the rows, {message}"}
        for (code, column, message), rows in totals.items()
    ]


def _score(
    predictor: Predictor, table: Table, kept: pl.DataFrame, first_row: int, folder: Path
) -> Tally:
    """Write results to files in blocks, since with many classes they outgrow their rows."""
    tally: Tally = Counter()
    step = block_rows(predictor.outputs)
    for start in range(0, len(table), step):
        rows = predictor.cells.from_table(replace(table, values=table.values[start : start + step]))
        scored = predictor.score(rows, first_row=first_row + start)
        frame = result_frame(predictor.model, scored, kept.slice(start, step))
        write_block(frame, first_row + start, folder)
        tally.update({(f.code, f.column.name, f.message): len(f.rows) for f in scored.findings})
    return tally
