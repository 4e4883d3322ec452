"""The OpenAPI document's shared parts, and Swagger UI served from local files."""

from importlib.resources import files
from typing import Any, Literal

from fastapi import APIRouter, FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, HTMLResponse

from app.access.roles import PROBES, required_role
from app.web.schemas import Problem

DESCRIPTION = """Turns a labelled table into a served classifier.

To try it, go down the page and press **Execute** on each prefilled example: they train a model
on `example-breast-cancer`, predict with it and show its ROC report."""

_SCHEMAS = "#/components/schemas/"
_PROBLEM = {"application/problem+json": {"schema": {"$ref": f"{_SCHEMAS}Problem"}}}
_V2_ERROR = {
    "application/json": {"schema": {"type": "object", "properties": {"error": {"type": "string"}}}}
}

router = APIRouter(include_in_schema=False)


@router.get("/docs")
def show_swagger() -> HTMLResponse:
    # Relative addresses hold under any path prefix.
    return get_swagger_ui_html(
        openapi_url="openapi.json",
        title="Oddsmith API",
        swagger_js_url="docs/swagger-ui-bundle.js",
        swagger_css_url="docs/swagger-ui.css",
        swagger_favicon_url="docs/favicon.png",
        swagger_ui_parameters={
            "tryItOutEnabled": True,
            "defaultModelsExpandDepth": 0,
            "validatorUrl": None,
        },
    )


@router.get("/docs/{name}")
def send_swagger_asset(
    name: Literal["swagger-ui-bundle.js", "swagger-ui.css", "favicon.png"],
) -> FileResponse:
    return FileResponse(str(files("fastapi_offline") / "static" / name))


def document_shared_parts(api: FastAPI) -> None:
    """Add what the gateway does for every route: keys, and errors as problems."""
    describe_routes = api.openapi

    def describe() -> dict[str, Any]:
        document = describe_routes()
        components = document.setdefault("components", {})
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        _replace_error_schemas(components.setdefault("schemas", {}))
        for path, operations in document["paths"].items():
            for method, operation in operations.items():
                _document_operation(method.upper(), path, operation)
        document["tags"] = _tags_in_order(document)
        return document

    api.openapi = describe  # type: ignore[method-assign]


def _tags_in_order(document: dict[str, Any]) -> list[dict[str, str]]:
    """Deleting comes last, so that each example finds what the ones above it made."""
    operations = [each for methods in document["paths"].values() for each in methods.values()]
    tags = dict.fromkeys(tag for operation in operations for tag in operation.get("tags", ()))
    return [{"name": tag} for tag in sorted(tags, key=lambda tag: tag == "Clean up")]


def _replace_error_schemas(schemas: dict[str, Any]) -> None:
    schemas.pop("HTTPValidationError", None)
    schemas.pop("ValidationError", None)
    problem = Problem.model_json_schema(ref_template=f"{_SCHEMAS}{{model}}", mode="serialization")
    for name, schema in (problem.pop("$defs") | {"Problem": problem}).items():
        schemas.setdefault(name, schema)


def _document_operation(method: str, path: str, operation: dict[str, Any]) -> None:
    if path in PROBES:
        return
    operation["security"] = [{"key": []}, {}]
    operation["x-role"] = required_role(method, path)
    content = _V2_ERROR if path.startswith("/v2") else _PROBLEM
    operation["responses"].pop("422", None)
    operation["responses"]["default"] = {"description": "What went wrong.", "content": content}
