"""Promoting, rolling back, canaries and shadows: choose a step, read its verdict, and take it."""

from contextlib import suppress

from fastapi import APIRouter, Response

from app.core.errors import NotFound
from app.pages.forms.form import Form, Typed, own_names
from app.registry import releases
from app.registry.alias_endpoints import IsAdmin, get_gate, get_verdict
from app.registry.alias_schemas import AliasOut, GateOut
from app.registry.endpoints import get_model, list_versions
from app.registry.history import Author
from app.registry.releases import Step
from app.registry.schemas import ModelName
from app.registry.service import PRODUCTION
from app.serving.call import validate
from app.web.paging import Cursor
from app.web.schemas import Name, RequestBody, ShortText

_LISTED_VERSIONS = 200

router = APIRouter(prefix="/ui/models/{name}/release")


class _Remark(RequestBody):
    note: ShortText | None = None


@router.get("")
def show_release(name: ModelName, form: Typed, alias: Name = PRODUCTION) -> Response:
    with form.runtime.transaction() as db:
        now = releases.find(db, name, alias)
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
    with form.catching():
        note = validate(_Remark, form.pick("note")).note
        author = Author(form.caller, note, "force" in form.typed, is_admin)
        releases.take(form.runtime, name, alias, _step(form), form.typed.get("seen", ""), author)
        return form.go(f"/ui/models/{name}/release", alias=alias, done="1")
    return show_release(name, form, alias)


def _gate(form: Form, name: str, alias: str) -> GateOut | None:
    """It may come before its alias."""
    with suppress(NotFound), form.runtime.transaction() as db:
        return get_gate(name, alias, db)
    return None


def _step(form: Form) -> Step:
    return validate(Step, form.pick(*Step.model_fields))


def _review(form: Form, name: str, alias: str, now: AliasOut | None) -> Response:
    step = _step(form)
    wanted, verdict = step.after(now), None
    if step.version and step.step != "shadow":  # A shadow answers nobody, so it has no gate.
        verdict = get_verdict(name, alias, form.runtime, str(step.version), step.step == "canary")
    context = {"name": name, "alias": alias, "now": now, "wanted": wanted, "verdict": verdict}
    gate, seen = _gate(form, name, alias), releases.stamp(now)
    return form.page("verdict.html", own_names("note"), step=step, gate=gate, seen=seen, **context)
