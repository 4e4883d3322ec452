"""Setting and removing gates. `verdicts.py` applies them."""

from sqlalchemy.orm import Session

from app.core.database import now
from app.core.errors import NotFound
from app.datasets import service as datasets
from app.datasets.tables import DatasetRow
from app.registry import aliases, history, service
from app.registry.alias_schemas import GateIn
from app.registry.history import Author
from app.registry.tables import AliasRow, GateRow, VersionRow
from app.registry.trials import MAX_CELLS, MAX_ROWS, is_too_large
from models.core.errors import BadInput


def get(db: Session, model: str, alias: str) -> GateRow:
    gate = db.get(GateRow, (model, alias))
    if gate is None:
        raise NotFound("gate_not_found", f"The alias {alias!r} of {model!r} has no gate.")
    return gate


def put(db: Session, model: str, alias: str, rules: GateIn, author: Author) -> GateRow:
    """The version that the alias has now stays, whether or not it would pass."""
    aliases.check_name(alias)
    dataset = None if rules.dataset is None else datasets.hold(db, rules.dataset)
    service.lock_model(db, model)
    current = _current(db, model, alias)
    if dataset:
        _check_dataset(dataset, service.resolve(db, model, current) if current else None)
    made = {"created_at": now(), "created_by": author.name}
    gate = db.merge(GateRow(model=model, alias=alias, **rules.model_dump(), **made))
    history.record(db, model, alias, "gate", current, author)
    return gate


def remove(db: Session, model: str, alias: str, author: Author) -> None:
    service.lock_model(db, model)
    db.delete(get(db, model, alias))
    history.record(db, model, alias, "gate", _current(db, model, alias), author)


def _current(db: Session, model: str, alias: str) -> int | None:
    row = db.get(AliasRow, (model, alias))
    return row.number if row else None


def _check_dataset(dataset: DatasetRow, current: VersionRow | None) -> None:
    if is_too_large(dataset):
        raise BadInput(
            "too_costly",
            f"A gate's dataset may have {MAX_ROWS:,} rows and {MAX_CELLS:,} cells, and this has "
            f"{dataset.rows:,} rows of {len(dataset.columns):,} columns. Upload a sample of it.",
        )
    if current:
        needed = (current.target, *(feature["name"] for feature in current.features))
        for name in filter(None, needed):  # An import may have no target.
            datasets.column(dataset, name)
