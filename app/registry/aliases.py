"""Pointing aliases at versions. Every way that an alias moves goes through `move`.

Callers hold the model's lock.
"""

from dataclasses import dataclass

from sqlalchemy.orm import Session

from app.core.errors import Conflict, Forbidden, NotFound
from app.core.runtime import Runtime
from app.registry import history, verdicts
from app.registry.alias_schemas import Verdict
from app.registry.history import Author
from app.registry.service import LATEST, PRODUCTION, resolve
from app.registry.tables import AliasRow, GateRow, MoveRow, VersionRow
from app.registry.trials import Trials
from models.core.errors import BadInput
from models.core.notice import Notice


@dataclass(frozen=True)
class Change:
    """What an alias is to become. `share` is the canary's."""

    alias: str
    version: VersionRow
    canary: VersionRow | None = None
    share: float | None = None
    shadow: VersionRow | None = None


def check_name(alias: str | None) -> None:
    if alias == LATEST:
        raise BadInput(
            "reserved_alias", "`latest` always means the newest version. Choose another alias."
        )


def get(db: Session, model: str, alias: str) -> AliasRow:
    row = db.get(AliasRow, (model, alias), populate_existing=True)
    if row is None:
        raise NotFound("alias_not_found", f"The model {model!r} has no alias {alias!r}.")
    return row


def review(runtime: Runtime, db: Session, trials: Trials, alias: str, new: VersionRow) -> Verdict:
    """The verdict on pointing the alias at this version. May raise `NotReady`."""
    check_name(alias)
    row = db.get(AliasRow, (new.model, alias), populate_existing=True)
    old = resolve(db, row.model, row.number) if row else None
    if old and new.number == old.number:
        return verdicts.waive("traffic", new, old)
    if old and new.number == history.version_before_promotion(db, new.model, alias):
        return verdicts.waive("rollback", new, old)
    return verdicts.judge(runtime, db, trials, alias, new, old)


def review_canary(
    runtime: Runtime, db: Session, trials: Trials, alias: str, new: VersionRow, beside: VersionRow
) -> Verdict:
    verdict = verdicts.judge(runtime, db, trials, alias, new, beside)
    return verdict.model_copy(update={"action": "traffic"})


def move(
    runtime: Runtime, db: Session, trials: Trials, change: Change, author: Author
) -> tuple[MoveRow, list[Notice]]:
    """A refusal changes nothing. May raise `NotReady`, so call it through `Runtime.transact`."""
    alias, version, canary, shadow = change.alias, change.version, change.canary, change.shadow
    if version.number in (canary and canary.number, shadow and shadow.number):
        detail = f"Version {version.number} cannot be its own canary or shadow. Leave that out."
        raise BadInput("invalid_option", detail)
    verdict = review(runtime, db, trials, alias, version)
    overridden = _enforce(verdict, f"Moving {alias!r} to version {version.number}", author)
    if canary and _widens_canary(db, change):
        on_canary = review_canary(runtime, db, trials, alias, canary, version)
        _require_same_requests(on_canary)
        overridden += _enforce(on_canary, f"Version {canary.number} as a canary", author)
    db.merge(
        AliasRow(
            model=version.model,
            name=alias,
            number=version.number,
            canary_version=canary and canary.number,
            canary_share=change.share,
            shadow=shadow and shadow.number,
        )
    )
    entry = history.record(
        db, version.model, alias, verdict.action, verdict.current_version, author, overridden
    )
    runtime.changes.announce(db, "registry")
    notices = [Notice(each.code, each.message, each.column) for each in verdict.warnings]
    return entry, notices + _about_shadow(version, shadow)


def remove(db: Session, model: str, alias: str, author: Author) -> None:
    row, gate = get(db, model, alias), db.get(GateRow, (model, alias))
    if (gate or alias == PRODUCTION) and not author.is_admin:
        detail = "Removing `production`, or an alias with a gate, needs the role `admin`."
        raise Forbidden("forbidden", detail)
    db.delete(row)
    history.record(db, model, alias, "removal", row.number, author)


def _enforce(verdict: Verdict, what: str, author: Author) -> list[str]:
    """Returns the objections that `force` overrides."""
    fails, breaks = "; ".join(verdict.gate_failures), "; ".join(verdict.breaking_changes)
    if fails and not author.force:
        also = f" It would also break callers: {breaks}." if breaks else ""
        raise Conflict(
            "gate_failed",
            f"{what} fails the gate: {fails}.{also} "
            'To do it anyway, PUT the alias with an `admin` key and "force": true.',
        )
    if fails and not author.is_admin:
        detail = f"{what} fails the gate: {fails}. Forcing it needs the role `admin`."
        raise Forbidden("forbidden", detail)
    if breaks and not author.force:
        raise Conflict(
            "breaking_change",
            f"{what} would break the callers of version {verdict.current_version}: {breaks}. "
            'To move it anyway, PUT the alias with "force": true.',
        )
    objections = verdict.gate_failures + verdict.breaking_changes
    return [f"Version {verdict.version}: {objection}." for objection in objections]


def _widens_canary(db: Session, change: Change) -> bool:
    """A canary that only stays or shrinks is not judged again."""
    row = db.get(AliasRow, (change.version.model, change.alias))
    pair = (change.version.number, change.canary and change.canary.number)
    if row is None or (row.number, row.canary_version) != pair:
        return True
    return (change.share or 0) > (row.canary_share or 0)


def _require_same_requests(canary: Verdict) -> None:
    """No `force` helps here: one caller would meet both versions, at random."""
    if canary.breaking_changes:
        raise Conflict(
            "breaking_change",
            f"A canary must take the same requests as version {canary.current_version}, and "
            f"version {canary.version} does not: {'; '.join(canary.breaking_changes)}.",
        )


def _about_shadow(version: VersionRow, shadow: VersionRow | None) -> list[Notice]:
    if shadow is None or not (breaks := verdicts.breaks(version, shadow)):
        return []
    message = f"The shadow may not fit version {version.number}'s requests: {'; '.join(breaks)}."
    return [Notice("shadow_differs", message)]
