"""The Open Inference Protocol."""

from importlib.metadata import version as installed_version
from typing import Annotated

from fastapi import APIRouter, Body
from sqlalchemy import select

from app.core.runtime import Runtime
from app.datasets.examples import median_tumour
from app.inference_protocol.codec import answer_inference
from app.inference_protocol.outputs import describe_outputs
from app.inference_protocol.schemas import (
    Health,
    IndexEntry,
    InferRequest,
    InferResponse,
    ModelMetadata,
    ModelNames,
    ModelReady,
    ServerMetadata,
    TensorMetadata,
)
from app.registry.schemas import ModelName, VersionName
from app.registry.service import PRODUCTION
from app.registry.tables import AliasRow
from app.scoring.predictor import Predictor
from app.serving.cache import ModelCache
from app.serving.call import Answer, Call
from app.serving.routes import scoring_route
from app.web.dependencies import CurrentRuntime, Db

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])

_ROW = median_tumour()
_MATRIX = {
    "name": "input",
    "shape": [1, len(_ROW)],
    "datatype": "FP64",
    "data": list(_ROW.values()),
}
Request = Annotated[
    InferRequest,
    Body(openapi_examples={"matrix": {"summary": "One tumour", "value": {"inputs": [_MATRIX]}}}),
]


@router.get("")
async def get_server_metadata() -> ServerMetadata:
    """The server's name, and the extensions of the protocol that it has."""
    release = installed_version("oddsmith")
    return ServerMetadata(name="oddsmith", version=release, extensions=["binary_tensor_data"])


@router.get("/health/live")
async def is_server_live() -> Health:
    """Answers while the process runs."""
    return Health()


@router.get("/health/ready")
async def is_server_ready() -> Health:
    """Answers once predictions can be served, which is before the port opens."""
    return Health()


@router.get("/models")
def list_model_names(db: Db) -> ModelNames:
    """The models that have a production version."""
    return ModelNames(models=[entry.name for entry in get_repository_index(db)])


@router.post("/repository/index")
def get_repository_index(db: Db) -> list[IndexEntry]:
    """Each model's production version."""
    query = select(AliasRow.model, AliasRow.number).filter_by(name=PRODUCTION)
    served = db.execute(query.order_by(AliasRow.model))
    return [IndexEntry(name=name, version=str(number)) for name, number in served]


@router.get("/models/{name}")
async def get_model_metadata(name: ModelName, runtime: CurrentRuntime) -> ModelMetadata:
    """The input and output tensors of the production version."""
    return await _metadata(runtime, name, PRODUCTION)


@router.get("/models/{name}/versions/{version}")
async def get_version_metadata(
    name: ModelName, version: VersionName, runtime: CurrentRuntime
) -> ModelMetadata:
    """The input and output tensors of any version."""
    return await _metadata(runtime, name, version)


@router.get("/models/{name}/ready")
async def is_model_ready(name: ModelName, runtime: CurrentRuntime) -> ModelReady:
    """Loads the production version, and answers once it can score."""
    return await is_version_ready(name, PRODUCTION, runtime)


@router.get("/models/{name}/versions/{version}/ready")
async def is_version_ready(
    name: ModelName, version: VersionName, runtime: CurrentRuntime
) -> ModelReady:
    """Loads any version, and answers once it can score."""
    await runtime.shared(ModelCache).get(name, version)
    return ModelReady(name=name)


@scoring_route(router, {"request": Request}, response_model=InferResponse)
def infer(predictor: Predictor, call: Call) -> Answer:
    """Score JSON or binary tensors."""
    return answer_inference(predictor, call)


async def _metadata(runtime: Runtime, name: str, version: str) -> ModelMetadata:
    predictor = await runtime.shared(ModelCache).get(name, version)
    return ModelMetadata(
        name=name,
        versions=[str(predictor.version.number)],
        platform="oddsmith",
        inputs=[
            TensorMetadata(
                name=column, datatype="FP64" if kind == "number" else "BYTES", shape=[-1, 1]
            )
            for column, kind in predictor.cells.kinds.items()
        ],
        outputs=[
            TensorMetadata(name=output, datatype=datatype, shape=shape)
            for output, (datatype, shape) in describe_outputs(predictor.model).items()
        ],
    )
