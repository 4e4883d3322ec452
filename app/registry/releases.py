"""Changing an alias on request: as a whole, or by one step from the state that someone saw."""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeVar

from pydantic import Field
from sqlalchemy.orm import Session

from app.core.errors import Conflict
from app.core.runtime import Runtime
from app.registry import aliases, history, service
from app.registry.alias_schemas import AliasIn, AliasOut, CanaryIn, MovedOut
from app.registry.history import Author
from app.registry.tables import AliasRow, GateRow, VersionRow
from app.registry.trials import Trials
from app.web.schemas import RequestBody, WarningOut
from models.core.errors import BadInput

T = TypeVar("T")


class Step(RequestBody):
    """A canary or a shadow with no `version` is ended."""

    step: Literal["promote", "canary", "shadow"]
    version: int | None = Field(default=None, ge=1, lt=10**9)
    percent: float = Field(default=10, ge=0, le=100)

    def after(self, now: AliasOut | None) -> AliasIn:
        """The whole alias, with whatever this step leaves alone."""
        if self.step == "promote" and self.version and not (now and now.version == self.version):
            # As when training moves an alias: a canary was only judged against the version before.
            shadow = now.shadow if now and now.shadow != self.version else None
            return AliasIn(version=self.version, shadow=shadow)
        if now is None or (self.step == "promote" and self.version is None):
            raise BadInput("invalid_option", "Choose a version to promote first.")
        whole = _as_request(now)
        if self.step == "shadow":
            return whole.model_copy(update={"shadow": self.version})
        if self.step == "canary":
            canary = self.version and CanaryIn(version=self.version, share=self.percent / 100)
            return whole.model_copy(update={"canary": canary})
        return whole


def describe(db: Session, name: str, alias: str) -> AliasOut:
    row = aliases.get(db, service.get_model(db, name).name, alias)
    before = history.version_before_promotion(db, name, alias)
    return AliasOut.model_validate(
        {
            "model": name,
            "alias": alias,
            "version": row.number,
            "canary": row.canary,
            "shadow": row.shadow,
            "gate": db.get(GateRow, (name, alias)),
            "rollback_version": before if before and db.get(VersionRow, (name, before)) else None,
        }
    )


def find(db: Session, name: str, alias: str) -> AliasOut | None:
    return describe(db, name, alias) if db.get(AliasRow, (name, alias)) else None


def stamp(now: AliasOut | None) -> str:
    """Differs whenever the alias's version, canary or shadow does."""
    if now is None:
        return ""
    canary = f" canary {now.canary.version} at {now.canary.share}" if now.canary else ""
    return f"{now.version}{canary}{f' shadow {now.shadow}' if now.shadow else ''}"


def put(runtime: Runtime, name: str, alias: str, wanted: AliasIn, author: Author) -> MovedOut:
    move = partial(_move, runtime, Trials(), name, alias, wanted, author)
    return _commit(runtime, name, alias, wanted.version, move)


def take(runtime: Runtime, name: str, alias: str, step: Step, seen: str, author: Author) -> None:
    """Only from the state whose `stamp` was `seen`. A step that was taken before does nothing."""
    trials = Trials()

    def move(db: Session) -> None:
        now = find(db, name, alias)
        wanted = step.after(now)
        if now and wanted == _as_request(now):
            return
        if seen != stamp(now):
            detail = f"{alias!r} has moved since this page was drawn. Read the verdict again."
            raise Conflict("alias_moved", detail)
        _move(runtime, trials, name, alias, wanted, author, db)

    _commit(runtime, name, alias, step.version, move)


def _as_request(now: AliasOut) -> AliasIn:
    return AliasIn.model_validate(now.model_dump(include={"version", "canary", "shadow"}))


def _commit(
    runtime: Runtime, name: str, alias: str, version: str | int | None, move: Callable[[Session], T]
) -> T:
    """Under the model's lock. A rollback to `version` goes through even on a full disk."""

    def locked(db: Session) -> T:
        service.lock_model(db, name)
        return move(db)

    with runtime.transaction() as db:
        before = history.version_before_promotion(db, name, alias)
        is_rollback = version is not None and service.resolve(db, name, version).number == before
    commit = partial(runtime.transact, locked)
    return runtime.reserve.spend_on(commit) if is_rollback else commit()


def _move(
    runtime: Runtime,
    trials: Trials,
    name: str,
    alias: str,
    wanted: AliasIn,
    author: Author,
    db: Session,
) -> MovedOut:
    change = aliases.Change(
        alias,
        service.resolve(db, name, wanted.version),
        service.resolve(db, name, wanted.canary.version) if wanted.canary else None,
        wanted.canary.share if wanted.canary else None,
        service.resolve(db, name, wanted.shadow) if wanted.shadow else None,
    )
    entry, notices = aliases.move(runtime, db, trials, change, author)
    reply = MovedOut.model_validate(entry)
    reply.warnings = [WarningOut(**notice.to_json()) for notice in notices]
    return reply
