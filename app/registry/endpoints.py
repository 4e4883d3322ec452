from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Query, Response
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.core.json_values import encode_json
from app.registry import alias_endpoints, contents, deleting, service
from app.registry.alias_schemas import MoveOut
from app.registry.report_schemas import ReportOut
from app.registry.schemas import ModelName, ModelOut, VersionName, VersionOut
from app.registry.tables import ModelRow, MoveRow, VersionRow
from app.web.dependencies import Caller, CurrentRuntime, Db
from app.web.paging import Page, Paging
from app.web.schemas import Reply

R = TypeVar("R", bound=Reply)

router = APIRouter(prefix="/api/v1/models", tags=["Registry"])
router.include_router(alias_endpoints.router)


@router.get("")
def list_models(db: Db, paging: Paging) -> Page[ModelOut]:
    """List the models, by name."""
    query = select(ModelRow).filter_by(deleted=False)
    rows, cursor = paging.fetch(db, query, ModelRow.name, descending=False)
    return Page(items=describe_models(db, rows), next=cursor)


@router.get("/{name}")
def get_model(name: ModelName, db: Db) -> ModelOut:
    """Read a model's aliases and its latest version."""
    return describe_models(db, [service.get_model(db, name)])[0]


@router.get("/{name}/versions")
def list_versions(name: ModelName, db: Db, paging: Paging) -> Page[VersionOut]:
    """List a model's versions, newest first."""
    query = select(VersionRow).filter_by(model=service.get_model(db, name).name)
    rows, cursor = paging.fetch(db, query, VersionRow.number, descending=True)
    return Page(items=describe_versions(db, name, rows), next=cursor)


@router.get("/{name}/versions/{version}")
def get_version(name: ModelName, version: VersionName, db: Db) -> VersionOut:
    """Read how a version was trained, what it needs and how well it does."""
    return describe_versions(db, name, [service.resolve(db, name, version)])[0]


@router.get("/{name}/versions/{version}/report", response_model=ReportOut, tags=["Reports"])
def get_report(
    name: ModelName,
    version: VersionName,
    runtime: CurrentRuntime,
    threshold: Annotated[
        float | None, Query(ge=0, le=1, description="Count the same predictions at this cut-off.")
    ] = None,
) -> Response:
    """Read how well a version does on rows that it was not fitted on.

    `metrics.auc` is the area under the curve in `roc`, unless a warning says otherwise. For the
    same report with its pictures, open `/ui/models/{name}/versions/{version}`.
    """
    with runtime.transaction() as db:
        row = service.resolve(db, name, version)
    report = contents.load_report(runtime, row, threshold)
    return Response(encode_json(report), media_type="application/json")


@router.get("/{name}/versions/{version}/summary", response_model=dict[str, Any], tags=["Reports"])
def get_summary(name: ModelName, version: VersionName, runtime: CurrentRuntime) -> Response:
    """Read what a version learned: importances, effects, and its family's own tables."""
    with runtime.transaction() as db:
        row = service.resolve(db, name, version)
    return Response(encode_json(contents.load_summary(runtime, row)), media_type="application/json")


@router.get("/{name}/history")
def list_history(name: ModelName, db: Db, paging: Paging) -> Page[MoveOut]:
    """List every change of a model's aliases and gates, newest first."""
    query = select(MoveRow).filter_by(model=service.get_model(db, name).name)
    rows, cursor = paging.fetch(db, query, MoveRow.id, descending=True)
    return Page(items=[MoveOut.model_validate(row) for row in rows], next=cursor)


@router.delete("/{name}/versions/{version}", status_code=204)
def delete_version(name: ModelName, version: VersionName, runtime: CurrentRuntime, db: Db) -> None:
    """Delete a version that no alias uses. Its number is not used again."""
    deleting.delete_version(runtime, db, name, version)


@router.delete("/{name}", status_code=204)
def delete_model(name: ModelName, runtime: CurrentRuntime, db: Db, caller: Caller) -> None:
    """Delete a model, with all of its versions and aliases."""
    deleting.delete_model(runtime, db, name, caller)


def describe_models(db: Session, rows: Sequence[ModelRow]) -> list[ModelOut]:
    names = [row.name for row in rows]
    pointers = service.aliases_by_model(db, names)
    added: dict[str, Any] = {
        n: {"aliases": pointers[n], "canaries": {}, "shadows": {}} for n in names
    }
    for alias in service.challenged_aliases(db, names):
        for field, challenger in (("canaries", alias.canary), ("shadows", alias.shadow)):
            if challenger:
                added[alias.model][field][alias.name] = challenger
    return [_reply(ModelOut, row, **added[row.name]) for row in rows]


def describe_versions(db: Session, name: str, rows: Sequence[VersionRow]) -> list[VersionOut]:
    pointers = service.aliases_by_version(db, name, [row.number for row in rows])
    return [_reply(VersionOut, r, version=r.number, aliases=pointers[r.number]) for r in rows]


def _reply(schema: type[R], row: object, **added: Any) -> R:
    stored = {name: getattr(row, name) for name in schema.model_fields if name not in added}
    return schema.model_validate(stored | added)
