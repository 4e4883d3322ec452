"""Checks a request to import a file, stores the file, and describes its job."""

import hashlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sqlalchemy.orm import Session

from app.core.blobs.store import CHUNK_BYTES, Blob
from app.core.runtime import Runtime
from app.datasets import service as datasets
from app.imports.formats import HEAD_BYTES, format_of
from app.imports.schemas import ImportOptions
from app.jobs.service import INPUT_BLOB, JobOrder
from app.registry import aliases
from models.core.errors import BadInput

#: Rough costs, which only pick the job's queue.
_SECONDS_A_BYTE = 1e-7
_SECONDS_A_CELL = 5e-7


class StagedFile(NamedTuple):
    blob: Blob
    sha256: str


def check(options: ImportOptions) -> None:
    aliases.check_name(options.alias)
    if options.dataset is not None and options.target is None:
        raise BadInput("target_required", "Name the dataset's column of outcomes in `target`.")


def stage_file(runtime: Runtime, path: Path) -> StagedFile:
    with path.open("rb") as file:
        format_of(file.read(HEAD_BYTES), path.stat().st_size)
        file.seek(0)
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        file.seek(0)
        return StagedFile(runtime.blobs.stage(iter(partial(file.read, CHUNK_BYTES), b"")), sha256)


def prepare(
    runtime: Runtime, name: str, options: ImportOptions, file: StagedFile, db: Session
) -> JobOrder:
    seconds, held = file.blob.size * _SECONDS_A_BYTE, []
    if options.dataset is not None and options.target is not None:
        dataset = datasets.hold(db, options.dataset)
        target = datasets.column(dataset, options.target)["name"]
        options, held = replace(options, target=target), [dataset.id]
        seconds += dataset.rows * len(dataset.columns) * _SECONDS_A_CELL
    payload = {"model": name, "options": vars(options), "sha256": file.sha256}
    return JobOrder(payload | {INPUT_BLOB: runtime.blobs.keep(db, file.blob)}, held, seconds)
