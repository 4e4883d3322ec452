"""Whether one version may take requests from another: the gate, and what callers send."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy.orm import Session

from app.core.runtime import Runtime
from app.registry.alias_schemas import Action, Difference, Verdict
from app.registry.tables import GateRow, VersionRow
from app.registry.trials import Trial, Trials
from models.core.labels import loose_key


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
    failures = list(_gate_failures(gate, trial, new, old))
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


def _gate_failures(
    gate: GateRow | None, trial: Trial, new: VersionRow, old: VersionRow | None
) -> Iterator[str]:
    if trial.fault:
        yield f"it cannot be judged on the gate's dataset ({trial.fault.rstrip('.')})"
        return
    if gate:
        yield from _out_of_bounds(gate, trial.metrics)
    if old is None:
        return
    # The reports count too, or a small dataset would make a gate weaker than none.
    pairs = (trial.metrics, trial.current_metrics), (new.metrics, old.metrics)
    if any(_beats_guessing(own) is False and _beats_guessing(other) for own, other in pairs):
        yield f"it is no better than guessing, and version {old.number} is"
    if trial.comparison:
        yield from _worse(trial.comparison, old.number)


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
