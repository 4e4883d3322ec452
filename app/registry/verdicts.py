"""Whether one version may take requests from another: the gate, and what callers send."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sqlalchemy.orm import Session

from app.core.runtime import Runtime
from app.registry import history
from app.registry.alias_schemas import Action, Difference, Verdict
from app.registry.tables import GateRow, VersionRow
from app.registry.trials import Trial, Trials
from models.core.labels import loose_key
from models.core.notice import Notice


def judge(
    runtime: Runtime,
    db: Session,
    trials: Trials,
    alias: str,
    new: VersionRow,
    old: VersionRow | None,
) -> Verdict:
    """May raise `NotReady`, for a gate with a dataset."""
    gate = db.get(GateRow, (new.model, alias), populate_existing=True)
    if gate and gate.dataset:
        trial = trials.get(runtime, db, gate.dataset, new, old)
    else:
        trial = Trial(new.metrics, old.metrics if old else {})
    failures = list(_gate_failures(gate, trial, old))
    if old and not failures and (proven := _last_proven(db, alias, old)):
        # The reports count too, or a small dataset would make a gate weaker than none.
        failures, notices = _against_guessing(runtime, db, trials, new, proven)
        if not trial.comparison:
            trial = replace(trial, notices=notices)
    return _verdict("promotion", new, old, trial, failures, breaks(old, new) if old else [])


def waive(action: Action, new: VersionRow, old: VersionRow) -> Verdict:
    """The verdict on a move that is never refused."""
    return _verdict(action, new, old, Trial(new.metrics), [], [])


def breaks(old: VersionRow, new: VersionRow) -> list[str]:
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


def _verdict(
    action: Action,
    new: VersionRow,
    old: VersionRow | None,
    trial: Trial,
    failures: list[str],
    breaking: list[str],
) -> Verdict:
    return Verdict.model_validate(
        {
            "version": new.number,
            "current_version": old and old.number,
            "action": action,
            "allowed": not (failures or breaking),
            "gate_failures": failures,
            "breaking_changes": breaking,
            "metrics": trial.metrics,
            "comparison": trial.comparison,
            "warnings": [notice.to_json() for notice in trial.notices],
        }
    )


def _gate_failures(gate: GateRow | None, trial: Trial, old: VersionRow | None) -> Iterator[str]:
    if trial.fault:
        yield f"it cannot be judged on the gate's dataset ({trial.fault.rstrip('.')})"
        return
    if gate:
        yield from _out_of_bounds(gate, trial.metrics)
    if old is None:
        return
    if _beats_guessing(trial.metrics) is False and _beats_guessing(trial.current_metrics):
        yield f"it is no better than guessing, and version {old.number} is"
    if trial.comparison:
        yield from _worse(trial.comparison, old.number)


def _last_proven(db: Session, alias: str, old: VersionRow) -> VersionRow | None:
    """The alias's last evaluated version, if it beat guessing. An unevaluated one stands for it."""
    is_known = _beats_guessing(old.metrics) is not None
    for version in [old] if is_known else history.versions_held(db, old.model, alias):
        if (beats := _beats_guessing(version.metrics)) is not None:
            return version if beats else None
    return None


def _against_guessing(
    runtime: Runtime, db: Session, trials: Trials, new: VersionRow, proven: VersionRow
) -> tuple[list[str], list[Notice]]:
    """An unevaluated version is tried on the proven one's rows, and passes if it cannot be."""
    beats, where = _beats_guessing(new.metrics), ""
    if beats is None:
        beats = _beats_guessing(trials.probe(runtime, db, new, proven).metrics)
        where = f" on the rows of version {proven.number}"
    if beats is None:
        message = (
            f"Version {new.number} was not evaluated, and could not be tried{where}, "
            "so the gate cannot tell whether it only guesses."
        )
        return [], [Notice("not_evaluated", message)]
    failure = f"it is no better than guessing{where}, and version {proven.number} is"
    return [] if beats else [failure], []


def _out_of_bounds(gate: GateRow, metrics: dict[str, Any]) -> Iterator[str]:
    for name in gate.min | gate.max:
        if (value := metrics.get(name)) is None:
            yield f"it has no figure for `{name}`"
        elif value < gate.min.get(name, value):
            yield f"its `{name}` of {value:.6g} is below {gate.min[name]:g}"
        elif value > gate.max.get(name, value):
            yield f"its `{name}` of {value:.6g} is above {gate.max[name]:g}"


def _beats_guessing(metrics: dict[str, Any]) -> bool | None:
    """None if nothing is known, as of a version that was not evaluated."""
    if (auc := metrics.get("auc")) is not None:
        return bool((metrics.get("auc_ci") or [auc])[0] > 0.5)
    return None if metrics.get("r2") is None else bool(metrics["r2"] > 0)


def _worse(test: Difference, old: int) -> Iterator[str]:
    if test.difference is None or test.difference_ci is None:
        yield f"the gate's dataset has too few rows to compare it with version {old}"
        return
    low, high = test.difference_ci
    if high < 0 if test.metric == "auc" else low > 0:
        yield (
            f"it is significantly worse than version {old} on the gate's dataset: its "
            f"{test.metric.upper()} differs by {test.difference:+.3g} "
            f"(95% interval {low:.3g} to {high:.3g})"
        )
