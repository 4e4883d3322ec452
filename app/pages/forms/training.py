"""A dataset's page: how it was read, its columns, and the form that trains on it."""

import json
import re
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from fastapi import APIRouter, Response
from sqlalchemy import select
from sqlalchemy.orm import Session
from starlette.concurrency import run_in_threadpool

from app.core.errors import Malformed
from app.datasets.endpoints import DatasetId, get_dataset
from app.datasets.examples import EXAMPLES
from app.datasets.schemas import DatasetOut
from app.datasets.tables import DatasetRow
from app.monitoring.service import served_version, target_of
from app.pages.forms.files import dataset_choices
from app.pages.forms.form import Form, Typed, own_names
from app.registry.tables import VersionRow
from app.serving.call import parse_json, validate
from app.training.endpoints import train_model
from app.training.schemas import TrainingRequest
from app.web.schemas import Name, RequestBody
from models.catalog import FAMILIES
from models.core.errors import BadInput

#: The columns that get a row of their own. Any column can be the target.
_LISTED_COLUMNS = 500
_LEFT_OUT = "exclude"
_PLAIN = ("task", "positive_class", "calibration", "seed")
_COLUMN_FIELDS = ("target", "weights", "group", "time", "by")
_CLUES = own_names("name", "algorithm", "method", *_PLAIN, *_COLUMN_FIELDS) | {
    **dict.fromkeys(("too_many_classes", "one_class", "ambiguous_class"), "target"),
    **dict.fromkeys(("unknown_class", "positive_class_required"), "positive_class"),
    "dataset_not_found": "also",
    "invalid_weights": "weights",
    "invalid_time_column": "time",
    "malformed_json": "options",
    **dict.fromkeys(("more", "threshold", "monotone", "weights_are"), "more"),
    "evaluation": "method",
    "algorithm": "options",
}

router = APIRouter(prefix="/ui/datasets/{dataset_id}")


class Named(RequestBody):
    name: Name


@router.get("")
def show_dataset(dataset_id: DatasetId, form: Typed) -> Response:
    dataset = _load(form, dataset_id)
    with form.runtime.transaction() as db:
        others = dataset_choices(db)
        if model := form.typed.pop("like", None):
            form.typed |= _like(db, served_version(db, model), dataset)
    others.pop(dataset.id, None)
    if also := form.typed.get("also"):
        others.setdefault(also, "What the model learned from before")
    form.typed.setdefault("name", _suggest_name(dataset.name))
    listed = dataset.columns[:_LISTED_COLUMNS]
    clues = {column.name: f"use.{at}" for at, column in enumerate(listed)}
    clues |= {name: field for field, name in _chosen_columns(form, dataset).items()}
    choices = {"algorithms": list(FAMILIES), "others": others}
    return form.page("dataset.html", clues | _CLUES, dataset=dataset, listed=listed, **choices)


@router.post("")
async def train_on_dataset(dataset_id: DatasetId, form: Typed) -> Response:
    dataset = await run_in_threadpool(_load, form, dataset_id)
    with form.catching():
        name = validate(Named, form.pick("name")).name
        request = validate(TrainingRequest, _request(form, dataset))
        return form.follow(await train_model(name, request, form.jobs()))
    return await form.again(show_dataset, dataset_id)


def _load(form: Form, dataset_id: str) -> DatasetOut:
    with form.runtime.transaction() as db:
        return get_dataset(dataset_id, form.request, db)


def _like(db: Session, version: VersionRow, dataset: DatasetOut) -> dict[str, str]:
    """The form that trains a version again, on those of its own rows that remain and these."""
    request, places = version.request, {c.name: str(at) for at, c in enumerate(dataset.columns)}
    typed = {"name": version.model, "target": places.get(target_of(version))}
    typed["more"] = json.dumps(more) if (more := _without_a_field(version)) else None
    if "algorithm" in request:  # Or else it was imported.
        roles = request | request["evaluation"]
        typed |= {role: places.get(roles.get(role)) for role in ("weights", "group", "time")}
        typed |= {"calibration": request.get("calibration"), "seed": str(request.get("seed", ""))}
        options = dict(request["algorithm"])
        typed |= {"algorithm": options.pop("name"), "options": json.dumps(options)}
        earlier = [ids] if isinstance(ids := request["dataset"], str) else ids
        stored = db.scalars(select(DatasetRow.id).where(DatasetRow.id.in_(earlier)))
        remaining = {*EXAMPLES, *stored}
        typed["also"] = " ".join(each for each in earlier if each in remaining)
    typed["positive_class"] = version.positive_class
    typed["task"] = None if version.classes else "regression"
    kinds = {feature["name"]: feature["type"] for feature in version.features}
    for at, column in enumerate(dataset.columns):
        if column.name in kinds or not (column.identifier or str(at) == typed["target"]):
            typed[f"use.{at}"] = kinds.get(column.name, _LEFT_OUT)
    return {field: value for field, value in typed.items() if value}


def _without_a_field(version: VersionRow) -> dict[str, Any]:
    """The rest of how it was trained, less the defaults that new rows should settle anew."""
    request = version.request
    more = {name: request.get(name) for name in ("monotone", "by")}
    more["threshold"] = request.get("threshold") or version.threshold
    more["weights_are"] = request.get("weights") and request.get("weights_are")
    if "algorithm" in request:
        more["evaluation"] = {
            name: value
            for name, value in request["evaluation"].items()
            if name not in _COLUMN_FIELDS and value not in ("auto", "apart", "out_of_bag")
        }
    return {name: value for name, value in more.items() if value or value == 0}


def _chosen_columns(form: Form, dataset: DatasetOut) -> dict[str, str]:
    """Columns go by position, since a browser rewrites the line breaks in a name."""
    names = {str(at): column.name for at, column in enumerate(dataset.columns)}
    return {field: names[at] for field, at in form.pick(*_COLUMN_FIELDS).items() if at in names}


def _request(form: Form, dataset: DatasetOut) -> dict[str, Any]:
    chosen = _chosen_columns(form, dataset)
    uses = {c.name: form.typed.get(f"use.{at}") for at, c in enumerate(dataset.columns)}
    options = parse_json(form.typed.get("options", "{}").encode())
    named = {"name": form.typed.get("algorithm", "auto")}
    also = form.typed.get("also", "").split()
    more = _more(form)
    if "weights" not in chosen | more:  # They were cleared, to train again on rows that have none.
        more.pop("weights_are", None)
    tested, method = more.get("evaluation", {}), form.pick("method")
    if method and tested.get("method", method["method"]) != method["method"]:
        tested = {}  # Its options are those of another method.
    tested |= method
    return {
        **more,
        "dataset": [*also, dataset.id] if also else dataset.id,
        **form.pick(*_PLAIN),
        **{field: name for field, name in chosen.items() if field in ("target", "weights")},
        "algorithm": options | named if isinstance(options, dict) else options,
        "types": {name: use for name, use in uses.items() if use and use != _LEFT_OUT},
        "exclude": [name for name, use in uses.items() if use == _LEFT_OUT],
        "by": [chosen["by"]] if "by" in chosen else more.get("by", []),
        "evaluation": tested | {key: chosen[key] for key in ("group", "time") if key in chosen},
    }


def _more(form: Form) -> dict[str, Any]:
    """Any other fields of the request. Those that the form always sends would be lost."""
    with suppress(Malformed):
        more = parse_json(form.typed.get("more", "{}").encode())
        if isinstance(more, dict) and isinstance(more.get("evaluation", {}), dict):
            if own := sorted(more.keys() & {"dataset", "algorithm", "types", "exclude"}):
                detail = f"Take `{own[0]}` out of `more`: it has its own field."
                raise BadInput("invalid_form", detail)
            return more
    raise BadInput("invalid_form", "`more` must be fields of a training request, as JSON.")


def _suggest_name(file_name: str) -> str:
    words = re.findall(r"[a-z][a-z0-9]*", PurePath(file_name).stem.lower())
    return "-".join(words)[:64] or "model"
