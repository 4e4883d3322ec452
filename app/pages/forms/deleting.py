"""Each deletion first has a page that asks."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Path, Response
from sqlalchemy.orm import Session

from app.core.errors import NotFound
from app.datasets.endpoints import DatasetId, delete_dataset, get_dataset
from app.pages.forms.form import Form, Typed
from app.registry.endpoints import delete_model, delete_version, get_model, get_version
from app.registry.schemas import ModelName

#: Never `latest`, which would be another version if the form were sent twice.
Number = Annotated[str, Path(pattern=r"^[0-9]{1,9}$")]

router = APIRouter(prefix="/ui")


def delete_and_go(form: Form, delete: Callable[[Session], None], path: str) -> Response | None:
    """None if it was refused. What has already gone counts as deleted."""

    def commit() -> None:
        with suppress(NotFound), form.runtime.transaction() as db:
            delete(db)

    with form.catching():
        form.runtime.reserve.spend_on(commit)  # Deleting is the way out of a full disk.
        return form.go(path)
    return None


@router.get("/datasets/{dataset_id}/delete")
def ask_about_dataset(dataset_id: DatasetId, form: Typed) -> Response:
    with form.runtime.transaction() as db:
        return form.page("delete.html", dataset=get_dataset(dataset_id, form.request, db))


@router.post("/datasets/{dataset_id}/delete")
def remove_dataset(dataset_id: DatasetId, form: Typed) -> Response:
    gone = delete_and_go(
        form, lambda db: delete_dataset(dataset_id, form.runtime, db), "/ui/datasets"
    )
    return gone or ask_about_dataset(dataset_id, form)


@router.get("/models/{name}/delete")
def ask_about_model(name: ModelName, form: Typed) -> Response:
    with form.runtime.transaction() as db:
        return form.page("delete.html", model=get_model(name, db))


@router.post("/models/{name}/delete")
def remove_model(name: ModelName, form: Typed) -> Response:
    gone = delete_and_go(form, lambda db: delete_model(name, form.runtime, db, form.caller), "/")
    return gone or ask_about_model(name, form)


@router.get("/models/{name}/versions/{version}/delete")
def ask_about_version(name: ModelName, version: Number, form: Typed) -> Response:
    with form.runtime.transaction() as db:
        return form.page("delete.html", version=get_version(name, version, db))


@router.post("/models/{name}/versions/{version}/delete")
def remove_version(name: ModelName, version: Number, form: Typed) -> Response:
    gone = delete_and_go(
        form, lambda db: delete_version(name, version, form.runtime, db), f"/ui/models/{name}"
    )
    return gone or ask_about_version(name, version, form)
