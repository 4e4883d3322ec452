"""Promoting, rolling back, canaries and shadows: choose a step, read its verdict, and take it."""

from contextlib import suppress
from typing import Any, Literal

from fastapi import APIRouter, Response
from pydantic import Field

from app.core.errors import Conflict, NotFound
from app.pages.forms.form import Form, Typed, own_names
from app.registry.alias_endpoints import IsAdmin, get_alias, get_gate, get_verdict, set_alias
from app.registry.alias_schemas import AliasIn, AliasOut, GateOut
from app.registry.endpoints import get_model, list_versions
from app.registry.schemas import ModelName
from app.registry.service import PRODUCTION
from app.serving.call import validate
from app.web.paging import Cursor
from app.web.schemas import Name, RequestBody

_LISTED_VERSIONS = 200

router = APIRouter(prefix="/ui/models/{name}/release")


class Step(RequestBody):
    """A canary or a shadow with no `version` is ended."""

    step: Literal["promote", "canary", "shadow"]
    version: int | None = None
    percent: float = Field(default=10, ge=0, le=100)


@router.get("")
def show_release(name: ModelName, form: Typed, alias: Name = PRODUCTION) -> Response:
    now = _current(form, name, alias)
    if "step" in form.typed:
        with form.catching():
            return _review(form, name, alias, now)
    with form.runtime.transaction() as db:
        aliases = sorted({PRODUCTION, alias, *get_model(name, db).aliases})
        versions = list_versions(name, db, Cursor(_LISTED_VERSIONS)).items
    context = {"name": name, "alias": alias, "aliases": aliases, "versions": versions, "now": now}
    return form.page("release.html", own_names("percent"), gate=_gate(form, name, alias), **context)


@router.post("")
def take_step(
    name: ModelName, is_admin: IsAdmin, form: Typed, alias: Name = PRODUCTION
) -> Response:
    now = _current(form, name, alias)
    with form.catching():
        wanted = _wanted(_step(form), now)
        if now is None or wanted != _as_request(now):  # Or else the form was sent twice.
            if form.typed.get("seen") != (now and str(now.version)):
                detail = f"{alias!r} has moved since this page was drawn. Read the verdict again."
                raise Conflict("alias_moved", detail)
            said = {"note": form.typed.get("note"), "force": "force" in form.typed}
            body = validate(AliasIn, wanted.model_dump() | said)
            set_alias(name, alias, body, form.runtime, form.caller, is_admin)
        return form.go(f"/ui/models/{name}/release", alias=alias, done="1")
    return show_release(name, form, alias)


def _current(form: Form, name: str, alias: str) -> AliasOut | None:
    with suppress(NotFound), form.runtime.transaction() as db:
        return get_alias(name, alias, db)
    return None


def _gate(form: Form, name: str, alias: str) -> GateOut | None:
    """It may come before its alias."""
    with suppress(NotFound), form.runtime.transaction() as db:
        return get_gate(name, alias, db)
    return None


def _as_request(now: AliasOut) -> AliasIn:
    return AliasIn.model_validate(now.model_dump(include={"version", "canary", "shadow"}))


def _step(form: Form) -> Step:
    return validate(Step, form.pick(*Step.model_fields))


def _wanted(step: Step, now: AliasOut | None) -> AliasIn:
    """The API takes the whole alias, so whatever the step leaves alone is said again."""
    whole: dict[str, Any] = _as_request(now).model_dump() if now else {}
    if step.step == "shadow":
        whole["shadow"] = step.version
    elif step.step == "canary":
        whole["canary"] = step.version and {"version": step.version, "share": step.percent / 100}
    elif step.version != whole.get("version"):
        # As when training moves an alias: a canary was only judged against the version before.
        shadow = whole.get("shadow")
        whole = {"version": step.version, "shadow": None if shadow == step.version else shadow}
    return validate(AliasIn, whole)


def _review(form: Form, name: str, alias: str, now: AliasOut | None) -> Response:
    step = _step(form)
    wanted, verdict = _wanted(step, now), None
    if step.version and step.step != "shadow":  # A shadow answers nobody, so it has no gate.
        verdict = get_verdict(name, alias, form.runtime, str(step.version), step.step == "canary")
    context = {"name": name, "alias": alias, "now": now, "wanted": wanted, "verdict": verdict}
    gate = _gate(form, name, alias)
    return form.page("verdict.html", own_names("note"), step=step, gate=gate, **context)
