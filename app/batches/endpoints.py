from typing import Annotated

from fastapi import APIRouter, Body, Path, Response
from fastapi.responses import StreamingResponse
from sqlalchemy import select

from app.batches import service
from app.batches.schemas import BatchOut, BatchRequest
from app.batches.tables import BatchRow
from app.jobs.replies import JOB_RESPONSES, Jobs
from app.jobs.schemas import JobOut
from app.scoring.file_formats import MEDIA_TYPES, Format
from app.web.dependencies import CurrentRuntime, Db
from app.web.paging import Page, Paging

router = APIRouter(prefix="/api/v1/batches", tags=["Batches"])

_EXAMPLE = {"model": "breast-cancer", "dataset": "example-breast-cancer", "keep": ["diagnosis"]}
Request = Annotated[
    BatchRequest,
    Body(openapi_examples={"dataset": {"summary": "Score every tumour", "value": _EXAMPLE}}),
]
BatchId = Annotated[str, Path(description="The id of the job that POST /batches started.")]

_FILE = {"schema": {"type": "string", "format": "binary"}}
_RECORDS = {"schema": {"type": "array", "items": {"type": "object"}}}
_CONTENT = {"text/csv": _FILE, MEDIA_TYPES["json"]: _RECORDS, MEDIA_TYPES["parquet"]: _FILE}


@router.post("", status_code=202, response_model=JobOut, responses=JOB_RESPONSES)
async def start_batch(request: Request, jobs: Jobs) -> Response:
    """Start a job that scores a whole dataset."""
    return await jobs.start("batch", request.model_dump(), lambda db: service.prepare(db, request))


@router.get("")
def list_batches(db: Db, paging: Paging) -> Page[BatchOut]:
    """The stored results, newest first."""
    rows, after = paging.fetch(db, select(BatchRow), BatchRow.id, descending=True)
    return Page(items=[BatchOut.model_validate(row) for row in rows], next=after)


@router.get("/{id}")
def get_batch(id: BatchId, db: Db) -> BatchOut:
    """Which version scored which dataset, and the result's columns."""
    return BatchOut.model_validate(service.get(db, id))


@router.get("/{id}/file", response_class=StreamingResponse, responses={200: {"content": _CONTENT}})
def download_batch(
    id: BatchId, runtime: CurrentRuntime, format: Format = "csv"
) -> StreamingResponse:
    """The kept columns and the predictions, in the dataset's order."""
    with runtime.transaction() as db:
        batch = service.get(db, id)
    name = f"{batch.model}-{batch.version}-predictions.{format}"
    return StreamingResponse(
        service.stream(runtime, batch, format),
        media_type=MEDIA_TYPES[format],
        headers={"Content-Disposition": f'attachment; filename="{name}"'},
    )


@router.delete("/{id}", status_code=204)
def delete_batch(id: BatchId, runtime: CurrentRuntime, db: Db) -> None:
    """Delete a result. Its job stays in the list of jobs."""
    service.remove(runtime, db, id)
