"""Puts the HTTP application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from starlette.types import ASGIApp

from app.batches import endpoints as batches
from app.datasets import endpoints as datasets
from app.evaluations import endpoints as evaluations
from app.inference_protocol import endpoints as inference_protocol
from app.jobs import endpoints as jobs
from app.pages import endpoints as pages
from app.prediction import endpoints as prediction
from app.registry import endpoints as registry
from app.runtime import Runtime
from app.settings import Settings
from app.training import endpoints as training
from app.web.problems import handle_errors


def create_app() -> ASGIApp:
    runtime = Runtime(Settings())

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with runtime.changes.watching():
            yield

    api = FastAPI(title="Oddsmith", lifespan=lifespan)
    api.state.runtime = runtime
    handle_errors(api)
    for resource in (datasets, training, prediction, registry, jobs, evaluations, batches):
        api.include_router(resource.router, prefix="/api/v1")
    api.include_router(inference_protocol.router)
    api.include_router(pages.router)
    api.get("/readyz")(lambda: {"status": "ok"})
    return api
