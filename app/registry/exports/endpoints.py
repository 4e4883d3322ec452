import asyncio
import hashlib
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from app.core.runtime import Runtime
from app.registry import service
from app.registry.exports.writing import as_oddsmith, as_onnx
from app.registry.schemas import ModelName, VersionName
from app.web.dependencies import CurrentRuntime

router = APIRouter(prefix="/api/v1/models", tags=["Import and export"])

Format = Literal["oddsmith", "onnx"]

_WRITERS = {"oddsmith": as_oddsmith, "onnx": as_onnx}
_BYTES = "application/octet-stream"
_FILE = {"content": {_BYTES: {"schema": {"type": "string", "format": "binary"}}}}
#: An export holds several copies of its model in memory, so they take turns.
_turns = ThreadPoolExecutor(1, "export")


@router.get("/{name}/versions/{version}/export", response_class=Response, responses={200: _FILE})
async def export_version(
    name: ModelName,
    version: VersionName,
    runtime: CurrentRuntime,
    format: Annotated[
        Format, Query(description="`oddsmith` is for another server, and `onnx` for any runtime.")
    ] = "oddsmith",
) -> Response:
    """Download a version as one file, with no training row in it. `ETag` is the file's SHA-256."""
    return await asyncio.wrap_future(_turns.submit(_export, runtime, name, version, format))


def _export(runtime: Runtime, name: str, version: str, format: Format) -> Response:
    with runtime.transaction() as db:
        row = service.resolve(db, name, version)
    content = _WRITERS[format](runtime, row)
    headers = {
        "Content-Disposition": f'attachment; filename="{name}-{row.number}.{format}"',
        "ETag": f'"{hashlib.sha256(content).hexdigest()}"',
    }
    return Response(content, headers=headers, media_type=_BYTES)
