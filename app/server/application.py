"""Puts the HTTP application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request
from starlette.types import ASGIApp

from app.batches import endpoints as batches
from app.core.runtime import Runtime
from app.datasets import endpoints as datasets
from app.evaluations import endpoints as evaluations
from app.imports import endpoints as imports
from app.inference_protocol import endpoints as inference_protocol
from app.jobs import endpoints as jobs
from app.monitoring import endpoints as monitoring
from app.pages import endpoints as pages
from app.prediction import endpoints as prediction
from app.registry import endpoints as registry
from app.registry.exports import endpoints as exports
from app.server import openapi, operations
from app.server.full_disk import RetryDeletes
from app.server.gateway import Gateway
from app.server.json_bodies import JsonBodies
from app.server.problems import handle_errors
from app.server.scoring_door import ScoringDoor
from app.server.targets import PROBES
from app.serving.pipeline import Pipeline
from app.training import endpoints as training
from app.web.queries import query_names, refuse_unknown_parameters


def create_app(runtime: Runtime) -> ASGIApp:
    return Gateway(ScoringDoor(JsonBodies(create_api(runtime)), runtime), runtime)


def create_api(runtime: Runtime) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with runtime.shared(Pipeline).running():
            with runtime.changes.watching():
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
        dependencies=[Depends(_check_query)],
    )
    api.state.runtime = runtime
    # Swagger UI lists routes in this order, which is the order that a newcomer needs them in.
    resources = (
        datasets,
        training,
        prediction,
        registry,
        jobs,
        evaluations,
        batches,
        imports,
        exports,
        monitoring,
    )
    for section in (*resources, inference_protocol, operations, pages, openapi):
        api.include_router(section.router)
    api.add_middleware(RetryDeletes, runtime.reserve)
    handle_errors(api)
    openapi.document_shared_parts(api)
    return api


async def _check_query(request: Request) -> None:
    """Links to pages pick up tracking parameters, and monitors add their own to probes."""
    path, query = request.scope["path"], request.scope["query_string"]
    if query and path.startswith(("/api/", "/v2", "/metrics")) and path not in PROBES:
        refuse_unknown_parameters(query, query_names(request.scope["route"]))
