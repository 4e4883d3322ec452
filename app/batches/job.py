"""Scores a dataset a block at a time, into one Parquet file."""

import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
from sqlalchemy.orm import Session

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

#: A column's name and a warning's code, with the warning's message and its count of rows.
Tally = dict[tuple[str, str], tuple[str, int]]


def run(job: JobContext, parts: Sequence[bytes]) -> Publish:
    runtime, payload = job.runtime, job.payload
    with runtime.transaction() as db:
        version = Version.of(resolve(db, payload["model"], payload["version"]))
        dataset = datasets.get(db, payload["dataset"])
    predictor = Predictor(version, load_model(runtime.blobs.read(version.artifact_blob)))
    with tempfile.TemporaryDirectory(prefix="oddsmith-batch-") as name:
        folder = Path(name)
        warnings = _score_blocks(job, predictor, dataset, folder)
        blocks = pl.scan_ipc(sorted(folder.iterdir()), glob=False)
        columns = blocks.collect_schema().names()
        result = folder / "result.parquet"
        blocks.sink_parquet(result, compression="snappy", row_group_size=block_rows(len(columns)))
        with result.open("rb") as file:
            blob = runtime.blobs.stage(file)
    about = {"model": version.model, "version": version.number, "dataset": dataset.id}

    def publish(db: Session) -> dict[str, Any]:
        stored = {"file_blob": runtime.blobs.keep(db, blob), "created_by": job.caller}
        db.add(BatchRow(id=job.job_id, rows=dataset.rows, columns=columns, **about, **stored))
        file = f"{runtime.settings.path_prefix}/api/v1/batches/{job.job_id}/file"
        return {**about, "rows": dataset.rows, "file": file, "warnings": warnings}

    return publish


def _score_blocks(
    job: JobContext, predictor: Predictor, dataset: DatasetRow, folder: Path
) -> list[dict[str, Any]]:
    """Write each block's results to a file of its own, and sum their warnings up."""
    totals: Tally = {}
    running: deque[tuple[int, Future[Tally]]] = deque()

    def finish_oldest() -> None:
        done, future = running.popleft()
        for key, (message, rows) in future.result().items():
            totals[key] = (message, rows + totals.get(key, ("", 0))[1])
        job.progress(done, dataset.rows, "scoring")

    with ThreadPoolExecutor(job.threads) as threads:
        start = 0
        for table, kept in _blocks(job, predictor, dataset):
            future = threads.submit(_score, predictor, table, kept, start, folder)
            start += len(table)
            running.append((start, future))
            if len(running) > job.threads:  # Reading must not run far ahead of scoring.
                finish_oldest()
        while running:
            finish_oldest()
    return [
        {"code": code, "column": column, "message": f"In {rows:,} of the rows, {message}"}
        for (column, code), (message, rows) in totals.items()
    ]


def _blocks(
    job: JobContext, predictor: Predictor, dataset: DatasetRow
) -> Iterator[tuple[Table, pl.DataFrame]]:
    """The dataset's own chunks, cut smaller where many classes would make their results large."""
    kinds, reading = predictor.cells.kinds, predictor.version.reading
    step = block_rows(predictor.outputs)
    for table, kept in iter_batches(job.runtime, dataset, kinds, reading, job.payload["keep"]):
        for start in range(0, len(table), step):
            yield replace(table, values=table.values[start : start + step]), kept.slice(start, step)


def _score(
    predictor: Predictor, table: Table, kept: pl.DataFrame, start: int, folder: Path
) -> Tally:
    scored = predictor.score(predictor.cells.from_table(table), first_row=start)
    result_frame(predictor.model, scored, kept).write_ipc(folder / f"{start:015d}.arrow")
    return {(f.column.name, f.code): (f.message, len(f.rows)) for f in scored.findings}
