"""Comparing a model's versions on one dataset."""

from fastapi import APIRouter, Request, Response

from app.datasets.tables import DatasetRow
from app.drawing.curves import overlaid_roc_charts
from app.evaluations.endpoints import create_evaluation, get_evaluation
from app.evaluations.schemas import EvaluationIn
from app.pages.forms import files
from app.pages.forms.form import Typed
from app.pages.rendering import render
from app.registry.endpoints import list_versions
from app.registry.schemas import ModelName
from app.registry.service import PRODUCTION
from app.serving.call import validate
from app.web.dependencies import Db
from app.web.paging import Cursor
from models.core.errors import BadInput

_LISTED_VERSIONS = 50
_TICKED = "version."

router = APIRouter(prefix="/ui")


@router.get("/models/{name}/compare")
def show_comparing(name: ModelName, form: Typed) -> Response:
    with form.runtime.transaction() as db:
        versions = list_versions(name, db, Cursor(_LISTED_VERSIONS)).items
        choices = files.dataset_choices(db)
    if not form.typed:
        likely = [*versions[:2], *(each for each in versions if PRODUCTION in each.aliases)]
        form.typed = {f"{_TICKED}{each.version}": "on" for each in likely}
    clues = files.file_clues(form) | dict.fromkeys(("candidates", "invalid_option"), "versions")
    return form.page("compare.html", clues, name=name, versions=versions, datasets=choices)


@router.post("/models/{name}/compare")
async def compare_versions(name: ModelName, form: Typed) -> Response:
    ticked = [key.removeprefix(_TICKED) for key in form.typed if key.startswith(_TICKED)]
    candidates = [{"model": name, "version": version} for version in ticked]
    with form.catching():
        request = {"dataset": await files.chosen_dataset(form), "candidates": candidates}
        if not ticked:
            raise BadInput("invalid_option", "Tick at least one version.")
        return form.follow(await create_evaluation(validate(EvaluationIn, request), form.jobs()))
    return await form.again(show_comparing, name)


@router.get("/evaluations/{id}")
def show_evaluation(id: str, request: Request, db: Db) -> Response:
    evaluation = get_evaluation(id, db).model_dump(mode="json")
    candidates, reports = evaluation["candidates"], evaluation["result"]["reports"]
    models = {candidate.get("model") for candidate in candidates}
    name = models.pop() if len(models) == 1 else None
    labels = [
        each.get("column") or f"{'Version' if name else each['model']} {each['version']}"
        for each in candidates
    ]
    return render(
        request.scope,
        "forms/evaluation.html",
        name=name,
        evaluation=evaluation,
        dataset=db.get(DatasetRow, evaluation["dataset"]),
        labels=labels,
        charts=overlaid_roc_charts(dict(zip(labels, reports, strict=False))),
    )
