"""The job that adds a version from a file. It runs in a worker's child process."""

from functools import partial

from app.imports.formats import HEAD_BYTES, format_of
from app.imports.schemas import ImportOptions
from app.jobs.handler import JobContext, Publish
from app.jobs.service import INPUT_BLOB
from app.registry import publishing


def run(job: JobContext) -> Publish:
    job.progress(0, 1, "reading the file")
    content = job.runtime.blobs.read(job.payload[INPUT_BLOB])
    options = ImportOptions(**job.payload["options"])
    staged = format_of(content[:HEAD_BYTES], len(content)).stage(job, content, options)
    return partial(publishing.publish, job.runtime, staged=staged)
