"""The route that starts an import."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from app.datasets import upload
from app.imports import service
from app.imports.schemas import IMPORT_BODY, ImportOptions
from app.jobs.replies import JOB_RESPONSES, Jobs, JobStarter
from app.jobs.schemas import JobOut
from app.web.schemas import Name

router = APIRouter(prefix="/api/v1", tags=["Import and export"])

_ModelName = Annotated[
    Name,
    Path(description="The model's name.", openapi_examples={"imported": {"value": "imported"}}),
]


@router.post(
    "/models/{name}/imports",
    status_code=202,
    response_model=JobOut,
    responses=JOB_RESPONSES,
    openapi_extra={"requestBody": IMPORT_BODY},
)
async def import_model(
    name: _ModelName,
    request: Request,
    options: Annotated[ImportOptions, Depends()],
    jobs: Jobs,
) -> Response:
    """Start a job that adds a version from a file: of LightGBM, XGBoost or CatBoost."""
    return await start_import(name, request, options, jobs)


async def start_import(
    name: str, sent: Request | UploadFile, options: ImportOptions, jobs: JobStarter
) -> Response:
    service.check(options)
    async with upload.receive(sent) as (path, _):
        file = await run_in_threadpool(service.stage_file, jobs.runtime, path)
    asked = [name, vars(options), file.sha256]
    try:
        prepare = partial(service.prepare, jobs.runtime, name, options, file)
        return await jobs.start("import", asked, prepare)
    finally:
        await run_in_threadpool(jobs.runtime.blobs.discard, file.blob.id)
