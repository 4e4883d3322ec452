"""The route that starts a training job."""

from typing import Annotated

from fastapi import APIRouter, Body, Response

from app.jobs.replies import JOB_RESPONSES, IdempotencyKey, Wait, start_job
from app.jobs.schemas import JobOut
from app.registry.schemas import ModelName
from app.training import service
from app.training.examples import EXAMPLES
from app.training.schemas import VersionRequest
from app.web.dependencies import Caller, CurrentRuntime

router = APIRouter(tags=["Training"])


@router.post(
    "/models/{name}/versions", status_code=202, response_model=JobOut, responses=JOB_RESPONSES
)
async def train_model(
    name: ModelName,
    request: Annotated[VersionRequest, Body(openapi_examples=EXAMPLES)],
    runtime: CurrentRuntime,
    caller: Caller,
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Start a job that adds a version to a model, creating the model if it is new."""
    return await start_job(
        runtime, lambda db: service.start(runtime, db, name, request, caller, idempotency_key), wait
    )
