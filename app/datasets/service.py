"""Keeping, finding and deleting datasets."""

from typing import Any

from sqlalchemy import Column, select, table, update
from sqlalchemy.orm import Session

from app.core.database import new_id
from app.core.errors import Conflict, NotFound
from app.core.runtime import Runtime
from app.datasets.examples import EXAMPLES, example
from app.datasets.ingest import Staged
from app.datasets.tables import DatasetRow
from app.jobs.service import uses_dataset
from app.reading.cells import quoted
from app.reading.names import match_names
from app.web.paging import Cursor

#: The registry's table, which this layer cannot import.
_GATES = table("gates", Column("model"), Column("alias"), Column("dataset"))


def create(runtime: Runtime, staged: Staged, name: str, caller: str) -> DatasetRow:
    with runtime.transaction() as db:
        return add(runtime, db, staged, name, caller)


def add(
    runtime: Runtime,
    db: Session,
    staged: Staged,
    name: str,
    caller: str,
    dataset_id: str | None = None,
) -> DatasetRow:
    dataset = DatasetRow(
        id=dataset_id or new_id(),
        name=name,
        rows=sum(rows for _, rows in staged.parts),
        size=staged.size,
        sha256=staged.sha256,
        columns=staged.profile.columns,
        reading=staged.profile.reading,
        warnings=staged.profile.warnings,
        parts=[[runtime.blobs.keep(db, blob), rows] for blob, rows in staged.parts],
        created_by=caller,
    )
    db.add(dataset)
    db.flush()
    return dataset


def get(db: Session, dataset_id: str) -> DatasetRow:
    if dataset_id in EXAMPLES:
        return example(dataset_id).dataset
    dataset = db.get(DatasetRow, dataset_id) if dataset_id.isalnum() else None
    if dataset is None:
        raise NotFound(
            "dataset_not_found",
            f"There is no dataset {quoted(dataset_id)}. Use the `id` that the upload gave, "
            "or one from GET /api/v1/datasets.",
        )
    return dataset


def hold(db: Session, dataset_id: str) -> DatasetRow:
    """Get a dataset, and keep others from deleting it until this transaction ends."""
    if dataset_id.isalnum():
        touch = update(DatasetRow).where(DatasetRow.id == dataset_id).values(rows=DatasetRow.rows)
        if db.scalar(touch.returning(DatasetRow.id)) is None:
            # The session may remember a row that has been deleted since.
            db.expire_all()
    return get(db, dataset_id)


def column(dataset: DatasetRow, name: str) -> dict[str, Any]:
    """The profile of the column of this name, or of nearly this name."""
    [position] = match_names([name], [column["name"] for column in dataset.columns])
    return dataset.columns[position]


def page(db: Session, cursor: Cursor, *, with_logged: bool) -> tuple[list[DatasetRow], str | None]:
    """The newest uploads first, and the examples last."""
    examples = list(EXAMPLES)
    datasets: list[DatasetRow] = []
    if cursor.after in examples:
        examples = examples[examples.index(cursor.after) + 1 :]
    else:
        shown = select(DatasetRow) if with_logged else select(DatasetRow).filter_by(from_log=None)
        datasets, _ = cursor.fetch(db, shown, DatasetRow.id, descending=True)
    room = cursor.limit - len(datasets)
    datasets += [example(dataset_id).dataset for dataset_id in examples[:room]]
    return datasets, datasets[-1].id if len(examples) > room else None


def delete(runtime: Runtime, db: Session, dataset_id: str) -> None:
    dataset = hold(db, dataset_id)
    if dataset_id in EXAMPLES:
        raise Conflict("example_dataset", "The example datasets cannot be deleted.")
    if uses_dataset(db, dataset_id):
        detail = f"An unfinished job uses the dataset {dataset_id}. Wait for it, or cancel it."
        raise Conflict("dataset_in_use", detail)
    if gate := db.execute(select(_GATES).filter_by(dataset=dataset_id).limit(1)).first():
        detail = f"The gate of {gate.alias!r} in {gate.model!r} uses the dataset {dataset_id}."
        raise Conflict("dataset_in_use", f"{detail} Change that gate first.")
    runtime.blobs.release(db, *(blob_id for blob_id, _ in dataset.parts))
    db.delete(dataset)
