from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import APIRouter, FastAPI, Path, Query, Request, Response
from sqlalchemy.orm import Session
from starlette.concurrency import run_in_threadpool

from app.access.guard import Guard
from app.access.roles import Role
from app.core.errors import Forbidden
from app.core.json_values import encode_json
from app.datasets import service, upload
from app.datasets.ingest import ingest
from app.datasets.loading import load_rows
from app.datasets.schemas import UPLOAD_BODY, DatasetOut, RowsOut, UploadParameters
from app.datasets.tables import DatasetRow
from app.datasets.upload_process import UploadProcesses
from app.web.dependencies import Caller, CurrentRuntime, Db
from app.web.paging import Page, Paging
from models.core.errors import BadInput

MAX_PAGE_CELLS = 1_000_000


@asynccontextmanager
async def _lifespan(api: FastAPI) -> AsyncIterator[None]:
    with api.state.runtime.shared(UploadProcesses).standing_by():
        yield


router = APIRouter(prefix="/api/v1/datasets", tags=["Datasets"], lifespan=_lifespan)

DatasetId = Annotated[
    str, Path(openapi_examples={"example": {"value": "example-breast-cancer"}}, max_length=100)
]


@router.post("", status_code=201, openapi_extra={"requestBody": UPLOAD_BODY})
async def upload_dataset(
    request: Request,
    response: Response,
    parameters: Annotated[UploadParameters, Query()],
    runtime: CurrentRuntime,
    caller: Caller,
) -> DatasetOut:
    """Store a table: CSV or other delimited text, a workbook, Parquet, Arrow or JSON."""
    async with upload.receive(request) as (path, file_name):
        staged = await upload.read(runtime, path, parameters, ingest)
    name = parameters.name or file_name or "dataset"
    dataset = await run_in_threadpool(service.create, runtime, staged, name, caller)
    response.headers["Location"] = f"{runtime.settings.path_prefix}/api/v1/datasets/{dataset.id}"
    return DatasetOut.model_validate(dataset)


@router.get("")
def list_datasets(request: Request, db: Db, cursor: Paging) -> Page[DatasetOut]:
    """List the datasets: the newest first, and the examples last."""
    datasets, following = service.page(db, cursor, with_logged=_may_read_logs(request))
    return Page(items=[DatasetOut.model_validate(row) for row in datasets], next=following)


@router.get("/{dataset_id}")
def get_dataset(dataset_id: DatasetId, request: Request, db: Db) -> DatasetOut:
    """Show what was understood of a dataset."""
    return DatasetOut.model_validate(_readable(request, db, dataset_id))


@router.get("/{dataset_id}/rows", response_model=RowsOut)
def get_dataset_rows(
    dataset_id: DatasetId,
    request: Request,
    runtime: CurrentRuntime,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=100_000)] = 100,
) -> Response:
    """Read a page of rows, typed as stored."""
    with runtime.transaction() as db:
        dataset = _readable(request, db, dataset_id)
    most = max(100, MAX_PAGE_CELLS // len(dataset.columns))
    if min(limit, dataset.rows - offset) > most:
        raise BadInput("page_too_large", f"A page of this dataset holds {most:,} rows at most.")
    rows = load_rows(runtime, dataset, offset, limit).to_dicts()
    return Response(encode_json({"rows": rows}), media_type="application/json")


@router.delete("/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: str, runtime: CurrentRuntime, db: Db) -> None:
    """Delete a dataset. Models trained on it keep working."""
    service.delete(runtime, db, dataset_id)


def _readable(request: Request, db: Session, dataset_id: str) -> DatasetRow:
    """A profile quotes cells, so it is as private as the rows."""
    dataset = service.get(db, dataset_id)
    if dataset.from_log and not _may_read_logs(request):
        detail = "This dataset holds logged rows, which need a key with the role `write`."
        raise Forbidden("forbidden", detail)
    return dataset


def _may_read_logs(request: Request) -> bool:
    guard: Guard = request.app.state.runtime.shared(Guard)
    return guard.has_role(request.scope, Role.WRITE)
