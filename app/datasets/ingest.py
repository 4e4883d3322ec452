"""From an uploaded file to staged parts and a profile. Nothing is stored until the file is read."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from app.blobs.store import Blob
from app.datasets.parts import whole_columns, write_part
from app.reading.formats import open_source
from app.reading.options import ReadOptions
from app.reading.profile import Profile, profile
from app.reading.source import SizeLimit, Source
from app.runtime import Runtime
from models.errors import BadInput


@dataclass(frozen=True)
class Staged:
    profile: Profile
    parts: list[tuple[Blob, int]]
    size: int
    sha256: str


def ingest(runtime: Runtime, upload: Path, options: ReadOptions) -> Staged:
    """Parts are written beside the upload, in a folder that the caller removes."""
    with ThreadPoolExecutor(1) as background:
        digest = background.submit(_sha256, upload)
        source, parts = _split(runtime, upload, options)
    rows = sum(parts.values())
    if not rows:
        found = "a header, but no rows" if source.names else "no rows"
        raise BadInput("no_rows", f"The file has {found}. A dataset needs at least one.")
    with _staging(runtime, list(parts)) as blobs:
        described = profile(source, partial(whole_columns, list(parts), rows), rows, options)
    stored = list(zip(blobs, parts.values(), strict=True))
    return Staged(described, stored, upload.stat().st_size, digest.result())


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _split(runtime: Runtime, upload: Path, options: ReadOptions) -> tuple[Source, dict[Path, int]]:
    limit = SizeLimit.of(runtime.settings, "max_upload_bytes")
    parts: dict[Path, int] = {}
    with upload.open("rb") as file, open_source(file, options, runtime.settings, limit) as source:
        for chunk in source.chunks:
            path = upload.with_name(f"{len(parts)}.parquet")
            write_part(chunk, path)
            parts[path] = len(chunk)
    return source, parts


@contextmanager
def _staging(runtime: Runtime, parts: Sequence[Path]) -> Iterator[list[Blob]]:
    """Store the parts while the block runs, and give them up if either fails."""
    blobs: list[Blob] = []

    def stage(part: Path) -> None:
        with part.open("rb") as file:
            blobs.append(runtime.blobs.stage(file))

    background = ThreadPoolExecutor(1)
    try:
        turns = background.map(stage, parts)
        yield blobs
        list(turns)
    except BaseException:
        background.shutdown(cancel_futures=True)
        with runtime.transaction() as db:
            runtime.blobs.release(db, *(blob.id for blob in blobs))
        raise
    background.shutdown()
