"""Takes an upload from the request to the disk, and from there to a reader."""

import asyncio
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from fastapi import Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from app.core.errors import TooLarge
from app.core.runtime import Runtime
from app.core.scratch import ScratchFolder
from app.core.settings import MIB
from app.datasets.upload_process import Reader, T, UploadProcesses
from app.reading.cells import listed
from app.reading.formats.detection import is_plain_text
from app.reading.options import ReadOptions
from app.reading.source import SizeLimit
from models.core.errors import BadInput

#: Text of this size is read in less time than a process takes to start.
SMALL_BYTES = MIB // 2
_SMALL_TABLE_BYTES = 8 * MIB


@asynccontextmanager
async def receive(sent: Request | UploadFile) -> AsyncIterator[tuple[Path, str | None]]:
    """The upload as a file in a folder that lasts for the block, and the name that it came with."""
    folder = ScratchFolder()
    try:
        path, name = folder.path / "upload", None
        content_type = sent.headers.get("content-type", "").lower()
        with path.open("wb") as file:
            if isinstance(sent, UploadFile):
                name = await _save_file(sent, file)
            elif content_type.startswith("multipart/form-data") and "boundary=" in content_type:
                name = await _save_form(sent, file)
            else:
                await _save_body(sent, file)
        yield path, name
    finally:
        # Freeing a big file takes a while, which the reply need not wait for.
        asyncio.get_running_loop().run_in_executor(None, folder.remove)


async def _save_body(request: Request, file: IO[bytes]) -> None:
    """A thread writes some pieces while the next arrive."""
    pending, size = [], 0
    writing = asyncio.ensure_future(asyncio.sleep(0))
    try:
        async for piece in request.stream():
            pending.append(piece)
            size += len(piece)
            if size >= 2 * MIB:
                await writing
                writing = asyncio.ensure_future(run_in_threadpool(file.writelines, pending))
                pending, size = [], 0
    finally:
        await writing
    await run_in_threadpool(file.writelines, pending)


async def _save_form(request: Request, file: IO[bytes]) -> str | None:
    async with request.form(max_files=1, max_fields=10) as form:
        given = form.get("file")
        if not isinstance(given, UploadFile) or len(form) > 1:
            raise BadInput(
                "invalid_form",
                f"The form has {listed(form) or 'no fields'}. Send one file in the field `file` "
                "(curl -F file=@FILE), and any parameters in the URL.",
            )
        return await _save_file(given, file)


async def _save_file(given: UploadFile, file: IO[bytes]) -> str | None:
    await run_in_threadpool(lambda: shutil.copyfileobj(given.file, file, MIB))
    printable = "".join(filter(str.isprintable, given.filename or ""))
    return printable[:200] or None


async def read(runtime: Runtime, upload: Path, options: ReadOptions, reader: Reader[T]) -> T:
    if upload.stat().st_size <= SMALL_BYTES and is_plain_text(upload.read_bytes()):
        # Short rows can make a small text a large table, which is no work for this process.
        size = min(_SMALL_TABLE_BYTES, runtime.settings.max_upload_bytes)
        limit = replace(SizeLimit.of(runtime.settings, "max_upload_bytes"), size=size)
        with suppress(TooLarge):
            return await run_in_threadpool(reader, runtime, upload, options, limit)
    return await runtime.shared(UploadProcesses).read(upload, options, reader)
