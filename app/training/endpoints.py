"""The route that starts a training job."""

from typing import Annotated

from fastapi import APIRouter, Body, Response

from app.jobs.replies import JOB_RESPONSES, Jobs
from app.jobs.schemas import JobOut
from app.registry.schemas import ModelName
from app.training import service
from app.training.examples import EXAMPLES
from app.training.schemas import VersionRequest

router = APIRouter(prefix="/api/v1", tags=["Training"])


@router.post(
    "/models/{name}/versions", status_code=202, response_model=JobOut, responses=JOB_RESPONSES
)
async def train_model(
    name: ModelName,
    request: Annotated[VersionRequest, Body(openapi_examples=EXAMPLES)],
    jobs: Jobs,
) -> Response:
    """Start a job that adds a version to a model, creating the model if it is new."""
    asked = [name, request.model_dump(mode="json", exclude_unset=True)]
    return await jobs.start(
        "training", asked, lambda db: service.prepare(jobs.runtime, db, name, request)
    )
