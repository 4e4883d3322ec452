"""The monitor, with the forms that feed it: the log, and outcomes."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from app.core.database import now
from app.core.errors import NotFound
from app.datasets import upload
from app.monitoring import endpoints as api
from app.monitoring.schemas import LoggingIn, Period
from app.pages.forms import files
from app.pages.forms.deleting import delete_and_go
from app.pages.forms.form import Form, Typed, own_names
from app.pages.forms.monitor_charts import monitor_charts
from app.registry.schemas import ModelName
from app.serving.call import validate

#: How far back the page looks, in days.
_REACH: dict[Period, int] = {"hour": 2, "day": 60, "week": 365, "month": 3650}

router = APIRouter(prefix="/ui/models/{name}")


@router.get("/monitor")
@router.get("/outcomes")
@router.get("/logged")
def show_monitor(name: ModelName, form: Typed, by: Period = "day") -> Response:
    return _page(name, form, by)


@router.post("/monitor")
async def start_log(name: ModelName, form: Typed) -> Response:
    days = {"keep_days": form.number("keep_days")} if "keep_days" in form.typed else {}
    with form.catching():
        asked = validate(LoggingIn, form.pick("id_column") | days)
        await api.set_logging(name, asked, form.runtime, form.caller)
        return form.go(f"/ui/models/{name}/monitor")
    return await form.again(_page, name)


@router.post("/outcomes")
async def post_outcomes(name: ModelName, form: Typed) -> Response:
    """Sent twice, each outcome only replaces itself."""
    stored = None
    with form.catching():
        options = files.read_options(form)
        async with upload.receive(files.chosen_file(form)) as (path, _):
            stored = await api.store_outcomes(form.runtime, name, path, options)
    return await run_in_threadpool(_page, name, form, stored=stored)


@router.post("/logged")
async def collect_logged_rows(name: ModelName, form: Typed) -> Response:
    with form.catching():
        return form.follow(await api.make_logged_dataset(name, form.runtime, form.jobs()))
    return await form.again(_page, name)


@router.get("/monitor/erase")
def ask_about_log(name: ModelName, form: Typed) -> Response:
    return form.page("delete.html", name=name, log=api.get_logging(name, form.runtime))


@router.post("/monitor/erase")
def erase_log(name: ModelName, form: Typed) -> Response:
    gone = delete_and_go(
        form, lambda db: api.delete_logging(name, form.runtime, db), f"/ui/models/{name}/monitor"
    )
    return gone or ask_about_log(name, form)


def _page(name: str, form: Form, by: Period = "day", **context: Any) -> Response:
    seen = api.get_monitor(name, form.runtime, now() - timedelta(days=_REACH[by]), by=by)
    with suppress(NotFound):
        context["log"] = api.get_logging(name, form.runtime)
    is_outcomes = form.request.scope["path"].endswith("/outcomes")
    clues = (
        files.file_clues(form)
        if is_outcomes and "log" in context
        else own_names(*LoggingIn.model_fields)
    )
    charts = monitor_charts(seen.versions, now())
    return form.page("monitor.html", clues, name=name, seen=seen, charts=charts, **context)
