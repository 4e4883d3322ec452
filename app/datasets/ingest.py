"""From an uploaded file to staged parts and a profile."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from app.core.blobs.store import Blob
from app.core.runtime import Runtime
from app.datasets.columns import WholeColumns
from app.datasets.parts import Part
from app.reading.formats.detection import open_source
from app.reading.options import ReadOptions
from app.reading.profile.summary import Profile, profile
from app.reading.source import SizeLimit
from models.core.errors import BadInput
from models.core.threads import map_ahead


@dataclass(frozen=True)
class Staged:
    profile: Profile
    parts: list[tuple[Blob, int]]
    size: int
    sha256: str


def ingest(
    runtime: Runtime, upload: Path, options: ReadOptions, limit: SizeLimit | None = None
) -> Staged:
    """Hashing, packing and storing each have a thread. The last goes on during the profile."""
    limit = limit or SizeLimit.of(runtime.settings, "max_upload_bytes")
    parts, sizes = [], []
    with (
        ThreadPoolExecutor(1) as hashing,
        _background(runtime) as (background, blobs),
        upload.open("rb") as file,
    ):
        digest = hashing.submit(_sha256, upload)
        with open_source(file, options, runtime.settings, limit) as source:
            for part, size in map_ahead(lambda c: (Part.of(c), len(c)), source.chunks, threads=1):
                parts.append(part)
                sizes.append(size)
                blobs.append(background.submit(runtime.blobs.stage, part.pieces()))
        rows = sum(sizes)
        if not rows:
            found = "a header, but no rows" if source.names else "no rows"
            raise BadInput("no_rows", f"The file has {found}. A dataset needs at least one.")
        described = profile(source, WholeColumns(parts), rows, options)
        stored = [(blob.result(), size) for blob, size in zip(blobs, sizes, strict=True)]
        return Staged(described, stored, upload.stat().st_size, digest.result())


@contextmanager
def _background(runtime: Runtime) -> Iterator[tuple[ThreadPoolExecutor, list[Future[Blob]]]]:
    """A thread, and a list for the blobs that it stages, which are given up if the block fails."""
    blobs: list[Future[Blob]] = []
    with ThreadPoolExecutor(1) as background:
        try:
            yield background, blobs
        except BaseException:
            background.shutdown(cancel_futures=True)
            ids = [blob.result().id for blob in blobs if not (blob.cancelled() or blob.exception())]
            if ids:
                runtime.blobs.discard(*ids)
            raise


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
