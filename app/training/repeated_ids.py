"""Ids that repeat, such as a patient's over many visits, and the default group."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from app.core.runtime import Runtime
from app.datasets import targets
from app.datasets.loading import load_table
from app.datasets.tables import DatasetRow
from app.training.columns import Profile, Roles
from app.training.id_names import holds_ids
from app.training.schemas import TrainingRequest
from models.core.arrays import Integers
from models.core.notice import Notice
from models.data.agreement import agreement
from models.data.splits import count_units

_REPEATING_SHARE = 0.1
_MOST_CANDIDATES = 10
#: The agreement from which an id all but fixes the target.
_FIXES = 2 / 3
_IDS_A_CLASS = 3
#: Each figure for unseen ids takes more fits, so a second id gets one only if it tells something.
_TELLS = 0.05


@dataclass(frozen=True)
class Ids:
    """The `request` with its default group, and the ids that its splits will not keep apart."""

    request: TrainingRequest
    ungrouped: dict[str, Integers]
    notices: list[Notice]


def find_candidates(dataset: DatasetRow, roles: Roles) -> list[str]:
    """The columns named like an id, with many values that repeat. A stated group leaves none."""
    taken = set(roles.names().values())
    found = [c["name"] for c in dataset.columns if c["name"] not in taken and _repeats(c, dataset)]
    return found[:_MOST_CANDIDATES] if roles.group is None else []


def _repeats(column: Profile, dataset: DatasetRow) -> bool:
    repeats = dataset.rows - column["missing"] - column["distinct"]
    # Profiles cannot tell whether several datasets share their ids, so `settle_ids` looks.
    may_be_shared = bool(dataset.members) and column["identifier"]
    return (may_be_shared or repeats >= _REPEATING_SHARE * dataset.rows) and holds_ids(column)


def settle_ids(
    runtime: Runtime, dataset: DatasetRow, request: TrainingRequest, candidates: Mapping[str, bool]
) -> Ids:
    """`candidates` says of each whether the caller named it in `features`, where it stays."""
    if not candidates:
        return Ids(request, {}, [])
    table = load_table(runtime, dataset, dict.fromkeys(candidates, "category"))
    target = load_table(runtime, dataset, {request.target: request.target_kind})
    labels = targets.read_labels(target, None)
    ids = {name: table.groups(position) for position, name in enumerate(candidates)}
    most = len(table) - _REPEATING_SHARE * len(table)
    ids = {name: groups for name, groups in ids.items() if count_units(len(table), groups) <= most}
    known, has_classes = labels.labelled, bool(labels.classes)
    if not (ids and known.any()):
        return Ids(request, {}, [])
    agreements = {
        name: agreement(labels.target[known], groups[known], has_classes=has_classes)
        for name, groups in ids.items()
    }
    counts = {name: len(np.unique(groups[known])) for name, groups in ids.items()}
    fixing = [
        name
        for name in ids
        if agreements[name] >= _FIXES
        and counts[name] >= _IDS_A_CLASS * len(labels.classes)
        and not candidates[name]
        and request.features != [name]
    ]
    if fixing and request.evaluation.time is None:
        # Of nested ids, the coarsest keeps the others together too.
        group = min(fixing, key=counts.__getitem__)
        return Ids(_grouped_by(request, group), {}, [_group_notice(group, counts[group])])
    first, *others = sorted(ids, key=lambda name: -agreements[name])
    measured = [first, *(name for name in others[:1] if agreements[name] >= _TELLS)]
    return Ids(request, {name: ids[name] for name in measured}, [])


def _grouped_by(request: TrainingRequest, group: str) -> TrainingRequest:
    changes = {
        "features": [name for name in request.features or () if name != group],
        "types": {name: kind for name, kind in request.types.items() if name != group},
        "evaluation": request.evaluation.model_copy(update={"group": group}),
    }
    return request.model_copy(update=changes)


def _group_notice(name: str, count: int) -> Notice:
    message = (
        f"Took `{name}` as `evaluation.group`, and not as a feature: its {count:,} values repeat "
        "and all but fix the target. The report is for ids that the model has not seen. "
        "To learn from it instead, name it in `features`."
    )
    return Notice("grouped_by_id", message, name)
