"""The Open Inference Protocol's messages. Clients add fields of their own, which are ignored."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

Datatype = Literal[
    "BOOL",
    "UINT8",
    "UINT16",
    "UINT32",
    "UINT64",
    "INT8",
    "INT16",
    "INT32",
    "INT64",
    "FP16",
    "FP32",
    "FP64",
    "BF16",
    "BYTES",
]
Parameters = dict[str, Any] | None


class InputTensor(BaseModel):
    name: str
    shape: list[Annotated[int, Field(ge=0, lt=2**31)]] = Field(min_length=1, max_length=2)
    datatype: Datatype
    parameters: Parameters = None
    data: Any = Field(default=None, description="A list, flat or nested, in row-major order.")


class RequestedOutput(BaseModel):
    name: str
    parameters: Parameters = None


class InferRequest(BaseModel):
    id: str | None = None
    parameters: Parameters = None
    inputs: list[InputTensor] = Field(min_length=1, fail_fast=True)
    outputs: list[RequestedOutput] | None = Field(default=None, max_length=8, fail_fast=True)


class TensorMetadata(BaseModel):
    name: str
    datatype: Datatype
    shape: list[int]


class OutputTensor(TensorMetadata):
    parameters: Parameters = None
    data: list[float | str] | None = Field(default=None, description="Absent if sent in binary.")


class InferResponse(BaseModel):
    model_name: str
    model_version: str
    id: str
    parameters: dict[str, str | float | bool]
    outputs: list[OutputTensor]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class Health(BaseModel):
    """The specification and its clients differ on which field to read, so both are sent."""

    live: bool = True
    ready: bool = True


class ModelReady(BaseModel):
    name: str
    ready: bool = True


class ModelNames(BaseModel):
    models: list[str]


class IndexEntry(BaseModel):
    name: str
    version: str
    state: Literal["READY"] = "READY"
    reason: str = ""
