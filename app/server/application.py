"""Puts the HTTP application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from starlette.types import ASGIApp

from app.batches import endpoints as batches
from app.core.runtime import Runtime
from app.datasets import endpoints as datasets
from app.evaluations import endpoints as evaluations
from app.inference_protocol import endpoints as inference_protocol
from app.jobs import endpoints as jobs
from app.pages import endpoints as pages
from app.prediction import endpoints as prediction
from app.registry import endpoints as registry
from app.server import openapi, operations
from app.server.full_disk import RetryDeletes
from app.server.gateway import Gateway
from app.server.json_bodies import JsonBodies
from app.server.problems import handle_errors
from app.server.scoring_door import ScoringDoor
from app.serving.pipeline import Pipeline
from app.training import endpoints as training


def create_app(runtime: Runtime) -> ASGIApp:
    return Gateway(ScoringDoor(JsonBodies(create_api(runtime)), runtime), runtime)


def create_api(runtime: Runtime) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with runtime.shared(Pipeline).running(), runtime.changes.watching():
            yield

    api = FastAPI(
        title="Oddsmith",
        version=version("oddsmith"),
        description=openapi.DESCRIPTION,
        servers=[{"url": runtime.settings.path_prefix or "/"}],
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        lifespan=lifespan,
    )
    api.state.runtime = runtime
    # Swagger UI lists routes in this order, which is the order that a newcomer needs them in.
    resources = (datasets, training, prediction, registry, jobs, evaluations, batches)
    for section in (*resources, inference_protocol, operations, pages, openapi):
        api.include_router(section.router)
    api.add_middleware(RetryDeletes, runtime.reserve)
    handle_errors(api)
    openapi.document_shared_parts(api)
    return api
