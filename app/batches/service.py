"""Starting batches, and finding and deleting their results."""

import tempfile
from collections.abc import Iterator, Sequence

from sqlalchemy import delete
from sqlalchemy.orm import Session

from app.batches.archive import as_one_arrow, as_one_parquet, as_text
from app.batches.schemas import BatchRequest
from app.batches.tables import BatchRow
from app.core.errors import Conflict, NotFound
from app.core.runtime import Runtime
from app.datasets import service as datasets
from app.datasets.tables import DatasetRow
from app.jobs.service import JobOrder
from app.jobs.tables import JobRow
from app.reading.names import match_names
from app.registry.service import resolve
from app.registry.tables import VersionRow
from app.scoring.file_formats import Format
from app.scoring.predictor import threshold_not_applicable
from app.serving.options import ScoringOptions
from models.catalog import FAMILIES
from models.family import Family

#: Rough figures, which only pick the queue: for any model, and for a linear one on numbers.
SECONDS_PER_CELL = 5e-7
LINEAR_SECONDS_PER_CELL = 2e-8
EXPLAINING_FACTOR = 100


def prepare(db: Session, request: BatchRequest) -> JobOrder:
    """An alias is followed now, so that a retried job scores with the same version."""
    dataset = datasets.hold(db, request.dataset)
    version = resolve(db, request.model, request.version)
    if request.threshold is not None and len(version.classes) != 2:
        raise threshold_not_applicable()
    needed = [feature["name"] for feature in version.features]
    match_names(needed, [column["name"] for column in dataset.columns])
    keep = list(dict.fromkeys(datasets.column(dataset, name)["name"] for name in request.keep))
    payload = {"model": version.model, "version": version.number, "dataset": dataset.id}
    options = request.model_dump(include=set(ScoringOptions.model_fields))
    seconds = _seconds(version, dataset, keep)
    if request.explain or request.reasons:
        seconds *= EXPLAINING_FACTOR
    return JobOrder(payload | {"keep": keep, "options": options}, [dataset.id], seconds)


def _seconds(version: VersionRow, dataset: DatasetRow, keep: Sequence[str]) -> float:
    is_linear = FAMILIES.get(version.algorithm["name"], Family).scores_linearly
    is_quick = is_linear and all(feature["type"] == "number" for feature in version.features)
    cells = dataset.rows * (len(version.features) + len(version.classes) + len(keep))
    return cells * (LINEAR_SECONDS_PER_CELL if is_quick else SECONDS_PER_CELL)


def get(db: Session, batch_id: str) -> BatchRow:
    # The job is read first: once it has succeeded, its batch is there unless it was deleted.
    is_id = batch_id.isascii() and batch_id.isalnum()
    job = db.get(JobRow, batch_id) if is_id else None  # A batch outlives its job.
    if is_id and (batch := db.get(BatchRow, batch_id)):
        return batch
    if job and job.kind == "batch" and job.status != "succeeded":
        detail = f"The batch has no result: its job's status is {job.status}. See /jobs/{job.id}."
        raise Conflict("batch_not_finished", detail)
    detail = f"There is no batch {batch_id[:80]!r}. GET /batches lists them."
    raise NotFound("batch_not_found", detail)


def remove(runtime: Runtime, db: Session, batch_id: str) -> None:
    batch = get(db, batch_id)
    db.execute(delete(BatchRow).filter_by(id=batch.id))
    runtime.blobs.release(db, batch.file_blob)


def stream(runtime: Runtime, batch: BatchRow, format: Format) -> Iterator[bytes]:
    """Copy the result out first, so that neither a DELETE nor an outage can cut it short."""
    archive = tempfile.TemporaryFile()  # noqa: SIM115  (the stream closes it)
    archive.writelines(runtime.blobs.chunks(batch.file_blob))
    archive.seek(0)
    if format == "parquet":
        return as_one_parquet(archive, len(batch.columns))
    return as_one_arrow(archive) if format == "arrow" else as_text(archive, format)
