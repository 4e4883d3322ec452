"""Finding and listing models and versions."""

import re
from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from app.core.database import now
from app.core.errors import NotFound
from app.registry.tables import AliasRow, ModelRow, VersionRow
from app.web.schemas import NAME_PATTERN

LATEST = "latest"
PRODUCTION = "production"

_NAME = re.compile(NAME_PATTERN)
_NUMBER = re.compile(r"[0-9]{1,9}")


def get_model(db: Session, name: str) -> ModelRow:
    row = db.get(ModelRow, name) if _NAME.fullmatch(name) else None
    if row is None or row.deleted:
        raise _no_model(name)
    return row


def lock_model(db: Session, name: str) -> ModelRow:
    """Wait for other changes to this model, and hold them off until the transaction ends."""
    touch = update(ModelRow).filter_by(name=name, deleted=False).values(updated_at=now())
    row = db.scalar(touch.returning(ModelRow).execution_options(populate_existing=True))
    if row is None:
        raise _no_model(name)
    return row


def resolve(db: Session, name: str, version: str | int) -> VersionRow:
    """The version that a number, an alias or `latest` stands for."""
    wanted = str(version)
    row = _find(db, name, wanted) if _NAME.fullmatch(name) else None
    if row is not None:
        return row
    model = get_model(db, name)
    known = sorted(aliases_by_model(db, [name])[name])[:20]
    choices = f"Its latest version is {model.latest_version}, and its aliases are {known}."
    raise NotFound(
        "version_not_found",
        f"The model {name!r} has no version or alias {wanted[:80]!r}. "
        + (choices if model.version_count else "It has no versions: train one."),
    )


def aliases_by_model(db: Session, names: Sequence[str]) -> dict[str, dict[str, int]]:
    found: dict[str, dict[str, int]] = defaultdict(dict)
    query = select(AliasRow.model, AliasRow.name, AliasRow.number).where(AliasRow.model.in_(names))
    for model, alias, number in db.execute(query.order_by(AliasRow.name)):
        found[model][alias] = number
    return found


def aliases_by_version(db: Session, name: str, numbers: Sequence[int]) -> dict[int, list[str]]:
    found: dict[int, list[str]] = defaultdict(list)
    query = select(AliasRow.number, AliasRow.name).filter_by(model=name)
    for number, alias in sorted(db.execute(query.where(AliasRow.number.in_(numbers)))):
        found[number].append(alias)
    return found


def challenged_aliases(db: Session, names: Sequence[str] | None = None) -> Sequence[AliasRow]:
    """The aliases that have a canary or a shadow, of these models or of all."""
    query = select(AliasRow).where((AliasRow.canary_version > 0) | (AliasRow.shadow > 0))
    return db.scalars(query if names is None else query.where(AliasRow.model.in_(names))).all()


def _find(db: Session, name: str, version: str) -> VersionRow | None:
    # One statement, so that an alias that moves meanwhile is seen either before or after.
    query = select(VersionRow).where(VersionRow.model == name)
    if version == LATEST:
        return db.scalar(query.order_by(VersionRow.number.desc()).limit(1))
    if _NUMBER.fullmatch(version):
        return db.scalar(query.where(VersionRow.number == int(version)))
    if _NAME.fullmatch(version):
        number = select(AliasRow.number).filter_by(model=name, name=version).scalar_subquery()
        return db.scalar(query.where(VersionRow.number == number))
    return None


def _no_model(name: str) -> NotFound:
    return NotFound(
        "model_not_found", f"There is no model {name[:80]!r}. GET /models lists those that exist."
    )
