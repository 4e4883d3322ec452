"""What can be done with a version: scoring a file, setting its threshold, and exporting it."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response
from starlette.concurrency import run_in_threadpool

from app.batches.endpoints import start_batch
from app.batches.schemas import BatchRequest
from app.datasets import service as datasets
from app.datasets.targets import was_guessed
from app.pages.forms import files
from app.pages.forms.form import Form, Typed, own_names
from app.registry import service
from app.registry.contents import require_two_classes
from app.registry.exports.endpoints import Format, export_version
from app.registry.schemas import ModelName, VersionName
from app.registry.tables import VersionRow
from app.serving.call import validate
from app.training.endpoints import train_model
from app.training.schemas import ThresholdChange
from app.web.dependencies import CurrentRuntime

#: The fields of each rule, by the API's names for them.
_RULE_FIELDS = {
    "min_sensitivity": ("value",),
    "cost": ("false_positive", "false_negative"),
}
_THRESHOLD_CLUES = own_names("threshold", "value", "false_positive", "false_negative") | {
    "positive_class_required": "confirmed"
}

router = APIRouter(prefix="/ui/models/{name}/versions/{version}")


def _resolve(name: ModelName, version: VersionName, runtime: CurrentRuntime) -> VersionRow:
    with runtime.transaction() as db:
        return service.resolve(db, name, version)


Version = Annotated[VersionRow, Depends(_resolve)]


@router.get("/score")
def show_scoring(row: Version, form: Typed) -> Response:
    with form.runtime.transaction() as db:
        choices = files.dataset_choices(db)
    return form.page("score.html", files.file_clues(form), version=row, datasets=choices)


@router.post("/score")
async def score_file(row: Version, form: Typed) -> Response:
    with form.catching():
        dataset = await files.chosen_dataset(form)
        keep = await run_in_threadpool(_kept_columns, form, row, dataset)
        request = {"model": row.model, "version": row.number, "dataset": dataset, "keep": keep}
        batch = validate(BatchRequest, request | form.pick("reasons"))
        return form.follow(await start_batch(batch, form.jobs()))
    return await form.again(show_scoring, row)


@router.get("/threshold")
def show_threshold(row: Version, form: Typed) -> Response:
    require_two_classes(row)
    guessed = was_guessed(row.notices)
    return form.page("threshold.html", _THRESHOLD_CLUES, version=row, guessed=guessed)


@router.post("/threshold")
async def set_threshold(row: Version, form: Typed) -> Response:
    request = {
        "from_version": row.number,
        "threshold": _threshold(form),
        "positive_class": row.positive_class if "confirmed" in form.typed else None,
    }
    with form.catching():
        change = validate(ThresholdChange, request)
        return form.follow(await train_model(row.model, change, form.jobs()))
    return await form.again(show_threshold, row)


@router.get("/export")
async def export(row: Version, form: Typed, format: Format | None = None) -> Response:
    """Downloads come through here, so that a refusal is shown beside its link."""
    if format:
        with form.catching():
            return await export_version(row.model, str(row.number), form.runtime, format)
    return form.page("export.html", version=row)


def _kept_columns(form: Form, row: VersionRow, dataset_id: str) -> list[str]:
    with form.runtime.transaction() as db:
        names = [column["name"] for column in datasets.get(db, dataset_id).columns]
    used = {feature["name"] for feature in row.features} if "keep" in form.typed else set()
    return [name for name in names if name not in used]


def _threshold(form: Form) -> Any:
    if (rule := form.typed.get("rule")) is None:
        return form.number("threshold")
    given = form.pick(*_RULE_FIELDS.get(rule, ()))
    return {"rule": rule, **{name: form.number(name) for name in given}}
