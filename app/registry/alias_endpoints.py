"""The routes of one alias: where it points, its gate, and the verdict on a move."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Query, Request
from sqlalchemy.orm import Session

from app.access.guard import Guard
from app.access.roles import Role
from app.registry import aliases, gates, releases, service
from app.registry.alias_schemas import AliasIn, AliasOut, GateIn, GateOut, MovedOut, Verdict
from app.registry.history import Author
from app.registry.schemas import AliasName, ModelName
from app.registry.trials import Trials
from app.web.dependencies import Caller, CurrentRuntime, Db

router = APIRouter(prefix="/{name}/aliases/{alias}")

_PROMOTE: dict[str, Any] = {"promote": {"value": {"version": "latest", "note": "Best so far."}}}
_GATE: dict[str, Any] = {"bounds": {"value": {"min": {"auc": 0.8}, "max": {"log_loss": 1.5}}}}
_LATEST: dict[str, Any] = {"latest": {"value": "latest"}}


async def _is_admin(request: Request, runtime: CurrentRuntime) -> bool:
    return runtime.shared(Guard).has_role(request.scope, Role.ADMIN)


IsAdmin = Annotated[bool, Depends(_is_admin)]


@router.put("")
def set_alias(
    name: ModelName,
    alias: AliasName,
    body: Annotated[AliasIn, Body(openapi_examples=_PROMOTE)],
    runtime: CurrentRuntime,
    caller: Caller,
    is_admin: IsAdmin,
) -> MovedOut:
    """Point an alias at a version, with a canary or a shadow if you like.

    The version and the canary must pass the gate, and must not break callers. Pointing the alias
    back at its `rollback_version` always works.
    """
    return releases.put(runtime, name, alias, body, Author(caller, body.note, body.force, is_admin))


@router.get("")
def get_alias(name: ModelName, alias: AliasName, db: Db) -> AliasOut:
    """Read an alias's version, canary, shadow and gate."""
    return releases.describe(db, name, alias)


@router.delete("", status_code=204)
def delete_alias(
    name: ModelName,
    alias: AliasName,
    runtime: CurrentRuntime,
    db: Db,
    caller: Caller,
    is_admin: IsAdmin,
) -> None:
    """Remove an alias. Its version and its gate stay.

    Removing `production`, or an alias with a gate, needs the role `admin`.
    """
    service.lock_model(db, name)
    aliases.remove(db, name, alias, Author(caller, is_admin=is_admin))
    runtime.changes.announce(db, "registry")


@router.get("/verdict")
def get_verdict(
    name: ModelName,
    alias: AliasName,
    runtime: CurrentRuntime,
    version: Annotated[
        str, Query(description="A number, an alias or `latest`.", openapi_examples=_LATEST)
    ],
    canary: Annotated[bool, Query(description="Judge it as a canary.")] = False,
) -> Verdict:
    """Ask whether the alias could move to a version, and if not why, without moving it."""
    trials = Trials()

    def review(db: Session) -> Verdict:
        new = service.resolve(db, name, version)
        if not canary:
            return aliases.review(runtime, db, trials, alias, new)
        beside = service.resolve(db, name, aliases.get(db, name, alias).number)
        return aliases.review_canary(runtime, db, trials, alias, new, beside)

    return runtime.transact(review)


@router.put("/gate")
def set_gate(
    name: ModelName,
    alias: AliasName,
    body: Annotated[GateIn, Body(openapi_examples=_GATE)],
    runtime: CurrentRuntime,
    caller: Caller,
) -> GateOut:
    """Set what a version must achieve before the alias may move to it."""
    # Not `Db`, which would keep SQLite's lock while the reply waits for a free thread.
    with runtime.transaction() as db:
        return GateOut.model_validate(gates.put(db, name, alias, body, Author(caller)))


@router.get("/gate")
def get_gate(name: ModelName, alias: AliasName, db: Db) -> GateOut:
    """Read an alias's gate."""
    return GateOut.model_validate(gates.get(db, service.get_model(db, name).name, alias))


@router.delete("/gate", status_code=204)
def delete_gate(name: ModelName, alias: AliasName, db: Db, caller: Caller) -> None:
    """Remove a gate. A version that only guesses still cannot replace a better one."""
    gates.remove(db, name, alias, Author(caller))
