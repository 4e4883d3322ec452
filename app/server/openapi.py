"""The OpenAPI document's shared parts, and Swagger UI served from local files."""

from functools import cache
from importlib.resources import files
from typing import Any, Literal

from fastapi import APIRouter, FastAPI
from fastapi.responses import FileResponse

from app.server import tour
from app.server.targets import PROBES, find_target
from app.web.schemas import Problem

Json = dict[str, Any]

DESCRIPTION = tour.DESCRIPTION

_SCHEMAS = "#/components/schemas/"
_PROBLEM = {"application/problem+json": {"schema": {"$ref": f"{_SCHEMAS}Problem"}}}
_PROTOCOL_ERROR = {"application/json": {"schema": {"$ref": f"{_SCHEMAS}ProtocolError"}}}
_PROTOCOL_ERROR_SCHEMA = {
    "title": "ProtocolError",
    "type": "object",
    "properties": {"error": {"type": "string"}},
    "required": ["error"],
}

router = APIRouter(include_in_schema=False)


@router.get("/docs")
def show_swagger() -> FileResponse:
    return FileResponse(str(files("app.server") / "swagger.html"))


@router.get("/docs/{name}")
def send_swagger_asset(name: Literal["swagger-ui-bundle.js", "swagger-ui.css"]) -> FileResponse:
    return FileResponse(str(files("fastapi_offline") / "static" / name))


def document_shared_parts(api: FastAPI) -> None:
    """Add what the gateway does for every route (keys, and errors as problems), and the tour."""
    describe_routes = api.openapi

    @cache
    def describe() -> Json:
        document = describe_routes()
        components = document["components"]
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        _replace_error_schemas(components["schemas"])
        _drop_object_defaults(components["schemas"])
        for path, operations in document["paths"].items():
            for method, operation in operations.items():
                _place_in_tour(method.upper(), operation)
                for parameter in operation.get("parameters", ()):
                    _simplify_parameter(parameter)
                if path not in PROBES:
                    _document_gateway(method.upper(), path, operation)
        document["tags"] = [{"name": n, "description": text} for n, text in tour.SECTIONS.items()]
        return document

    api.openapi = describe  # type: ignore[method-assign]


def _replace_error_schemas(schemas: Json) -> None:
    schemas.pop("HTTPValidationError", None)
    schemas.pop("ValidationError", None)
    schemas["ProtocolError"] = _PROTOCOL_ERROR_SCHEMA
    problem = Problem.model_json_schema(ref_template=f"{_SCHEMAS}{{model}}", mode="serialization")
    for name, schema in (problem.pop("$defs") | {"Problem": problem}).items():
        schemas.setdefault(name, schema)


def _drop_object_defaults(schemas: Json) -> None:
    """Client generators refuse an object as a default, so the description gives it."""
    for schema in schemas.values():
        for field in schema.get("properties", {}).values():
            if isinstance(field.get("default"), dict) and (default := field.pop("default")):
                given = ", ".join(f"`{key}` is `{value}`" for key, value in default.items())
                field["description"] = (
                    f"{field.get('description', '')} By default, {given}.".strip()
                )


def _place_in_tour(method: str, operation: Json) -> None:
    # Swagger UI shows only the summary of a closed operation; FastAPI's repeats the id.
    summary, _, rest = operation.pop("description").partition("\n\n")
    operation["summary"] = summary.replace("`", "")
    if rest:
        operation["description"] = rest
    operation["tags"] = [tour.CLEAN_UP] if method == "DELETE" else operation["tags"][-1:]
    name, first = operation["operationId"], tour.FIRST_IN_SECTION
    operation["x-position"] = first.index(name) if name in first else len(first)
    links = {
        taker: {"operationId": taker, "parameters": {parameter: "$response.body#/id"}}
        for taker, parameter in tour.TAKERS_OF_ID.get(name, {}).items()
    }
    for status, response in operation["responses"].items():
        if links and status.startswith("2"):
            response["links"] = links


def _simplify_parameter(parameter: Json) -> None:
    schema = parameter["schema"]
    # A query or a header can leave a value out, but has no way to say null.
    if schema.get("anyOf", [])[1:] == [{"type": "null"}]:
        schema.update(schema.pop("anyOf")[0])
    if len(parameter.get("examples", ())) == 1:
        # Swagger UI would draw a menu of one, and fill in the default in place of the example.
        (example,) = parameter.pop("examples").values()
        parameter["example"] = example["value"]
        schema.pop("default", None)


def _document_gateway(method: str, path: str, operation: Json) -> None:
    operation["security"] = [{"key": []}, {}]
    operation["x-role"] = find_target(method, path).role
    content = _PROTOCOL_ERROR if path.startswith("/v2") else _PROBLEM
    operation["responses"].pop("422", None)
    operation["responses"]["default"] = {"description": "What went wrong.", "content": content}
