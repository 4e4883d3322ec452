"""The record of every change to an alias or its gate."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.registry.alias_schemas import Action, GateOut
from app.registry.tables import AliasRow, GateRow, MoveRow, VersionRow

_MOVES_RECALLED = 100


@dataclass(frozen=True)
class Author:
    """Who makes a change, and what they say about it."""

    name: str
    note: str | None = None
    force: bool = False
    is_admin: bool = False


def record(
    db: Session,
    model: str,
    alias: str,
    action: Action,
    previous: int | None,
    author: Author,
    overridden: Sequence[str] = (),
) -> MoveRow:
    """Add an entry for a change that has just been made."""
    db.flush()
    row, gate = db.get(AliasRow, (model, alias)), db.get(GateRow, (model, alias))
    entry = MoveRow(
        model=model,
        alias=alias,
        action=action,
        previous_version=previous,
        version=row and row.number,
        canary_version=row and row.canary_version,
        canary_share=row and row.canary_share,
        shadow=row and row.shadow,
        gate=gate and GateOut.model_validate(gate).model_dump(mode="json"),
        note=author.note,
        forced=bool(overridden),
        overridden=list(overridden),
        created_by=author.name,
    )
    db.add(entry)
    db.flush()
    return entry


def version_before_promotion(db: Session, model: str, alias: str) -> int | None:
    """None unless a promotion was the last thing to change the alias's version."""
    moves = select(MoveRow).filter_by(model=model, alias=alias).order_by(MoveRow.id.desc())
    last = db.scalar(moves.where(MoveRow.action.not_in(("traffic", "gate"))).limit(1))
    return last.previous_version if last and last.action == "promotion" else None


def versions_held(db: Session, model: str, alias: str) -> Iterable[VersionRow]:
    """Those that the alias has pointed at and that still exist, the latest first."""
    is_moved = (MoveRow.model == VersionRow.model) & (MoveRow.version == VersionRow.number)
    held = select(VersionRow).join(MoveRow, is_moved)
    held = held.where(MoveRow.model == model, MoveRow.alias == alias)
    return db.scalars(held.order_by(MoveRow.id.desc()).limit(_MOVES_RECALLED)).all()
