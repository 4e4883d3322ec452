"""Pointing aliases at versions. Callers hold the model's lock."""

from sqlalchemy.orm import Session

from app.core.errors import Conflict, NotFound
from app.registry.service import LATEST, resolve
from app.registry.tables import AliasRow, MoveRow, VersionRow
from models.core.errors import BadInput
from models.core.labels import loose_key


def check_name(alias: str | None) -> None:
    if alias == LATEST:
        raise BadInput(
            "reserved_alias", "`latest` always means the newest version. Choose another alias."
        )


def move(
    db: Session,
    alias: str,
    version: VersionRow,
    *,
    caller: str,
    note: str | None = None,
    force: bool = False,
) -> MoveRow:
    """Raises `Conflict`, having changed nothing, if the move would break the alias's callers."""
    check_name(alias)
    row = db.get(AliasRow, (version.model, alias), populate_existing=True)
    previous = None if row is None else row.number
    breaks = [] if row is None else _breaks(resolve(db, row.model, row.number), version)
    if breaks and not force:
        raise Conflict(
            "breaking_change",
            f"Moving {alias!r} from version {previous} to {version.number} would break its "
            f'callers: {"; ".join(breaks)}. To move it anyway, PUT the alias with "force": true.',
        )
    db.merge(AliasRow(model=version.model, name=alias, number=version.number))
    record = MoveRow(
        model=version.model,
        alias=alias,
        version=version.number,
        previous_version=previous,
        note=note,
        forced=bool(breaks),
        created_by=caller,
    )
    db.add(record)
    db.flush()
    return record


def remove(db: Session, model: str, alias: str, *, caller: str, note: str | None = None) -> None:
    row = db.get(AliasRow, (model, alias), populate_existing=True)
    if row is None:
        raise NotFound("alias_not_found", f"The model {model!r} has no alias {alias!r}.")
    db.delete(row)
    db.add(
        MoveRow(
            model=model,
            alias=alias,
            previous_version=row.number,
            note=note,
            forced=False,
            created_by=caller,
        )
    )
    db.flush()


def _breaks(old: VersionRow, new: VersionRow) -> list[str]:
    """Why requests that suit the old version would fail, or be misread, with the new one."""
    sent = {loose_key(feature["name"]): feature["type"] for feature in old.features}
    added, retyped = [], []
    for feature in new.features:
        kind = sent.get(loose_key(feature["name"]))
        if kind is None:
            added.append(feature["name"])
        elif (kind == "number") != (feature["type"] == "number"):
            retyped.append(feature["name"])
    reasons = []
    if added:
        reasons.append(f"it needs the new columns {added[:20]}")
    if retyped:
        reasons.append(f"it reads the columns {retyped[:20]} as another type")
    if new.classes != old.classes:
        reasons.append(f"its classes are {new.classes[:20]}, not {old.classes[:20]}")
    elif new.positive_class != old.positive_class:
        reasons.append(f"its positive class is {new.positive_class!r}, not {old.positive_class!r}")
    return reasons
