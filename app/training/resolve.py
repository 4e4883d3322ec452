"""Checks a request, and fills in every default that the dataset's profile can settle."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from app.core.settings import Settings
from app.datasets.joining import join
from app.datasets.subgroups import check_by
from app.datasets.tables import DatasetRow
from app.datasets.weights import is_named_as_count
from app.training import limits
from app.training.columns import ColumnIndex, Profile, Roles, choose_features, find_roles
from app.training.monotone import settle_monotone
from app.training.options import NEVER_SHORTENED, check_options, recipe_of, settle_calibration
from app.training.repeated_ids import find_candidates
from app.training.schemas import TrainingRequest
from models import catalog
from models.core.errors import BadInput
from models.core.labels import label_of, loose_index, loose_key, normalized
from models.core.notice import Notice
from models.data.counts import most_rows
from models.data.encoder import MAX_LEVELS
from models.data.table import Kind
from models.family import Family, Outline, Shape, ShardedFamily
from models.reports.thresholds import DEFAULT_THRESHOLD
from models.training.cost import Work


@dataclass(frozen=True)
class Settled:
    """`seconds` is the estimate for one core, and `parts` the most that the job splits into.

    `ids` are the columns that may be ids that repeat, each with whether `features` named it.
    """

    request: dict[str, Any]
    notices: list[Notice]
    seconds: float
    parts: int
    ids: dict[str, bool]


def settle(
    request: TrainingRequest, datasets: Mapping[str, DatasetRow], settings: Settings
) -> Settled:
    family = catalog.build(request.algorithm).with_defaults()
    columns = ColumnIndex(join([datasets[dataset_id] for dataset_id in request.dataset_ids]))
    roles = find_roles(columns, request, settings)
    check_options(request, family, roles.target)
    kinds, notices = choose_features(columns, request, roles, family)
    if (test_id := request.evaluation.dataset) is not None:
        ColumnIndex(datasets[test_id]).names([roles.target["name"], *kinds])
    family = family.with_exact_names(_speller(columns.dataset))
    family.check_columns({name: _outline(columns[name], kind) for name, kind in kinds.items()})
    shape = _shape(request, columns, roles, kinds)
    family = family.suited_to(shape, only_text=set(kinds.values()) == {"text"}).with_defaults()
    limits.check_size(family, settings)

    filled = _filled(request, family, columns, roles, kinds)
    filled["by"] = _settle_by(
        request, columns.dataset if test_id is None else datasets[test_id], filled["types"]
    )
    work = Work(
        recipe_of(TrainingRequest.model_validate(filled)),
        request.evaluation,
        shape,
        groups=None if roles.group is None else roles.group["distinct"] + roles.group["missing"],
        characters=_characters(columns, kinds),
    )
    limits.check_cost(work, settings)
    shards = family.members() if isinstance(family, ShardedFamily) else 1
    named = columns.names(request.features or ())
    ids = {name: name in named for name in find_candidates(columns.dataset, roles)}
    return Settled(filled, notices, work.cost.seconds, work.refits + shards, ids)


def _settle_by(
    request: TrainingRequest, tested: DatasetRow, types: Mapping[str, Kind]
) -> list[str]:
    """The columns are those of the dataset whose rows the report is about."""
    if request.by and request.evaluation.method == "none":
        raise BadInput("invalid_option", "`by` splits a report, but the method `none` makes none.")
    return check_by(tested, request.by, ColumnIndex(tested)[request.target]["name"], types)


def _speller(dataset: DatasetRow) -> Callable[[str], str]:
    """A name that fits no column stays as it is, for the family to refuse."""
    names = {column["name"] for column in dataset.columns}
    loose = loose_index(names)
    return lambda name: name if name in names else loose.get(loose_key(normalized(name)), name)


def _outline(column: Profile, kind: Kind) -> Outline:
    levels = tuple(label_of(common["value"]) for common in column.get("commonest") or ())
    are_all = len(levels) == column["distinct"] and all(len(v) <= NEVER_SHORTENED for v in levels)
    return Outline(kind, column["distinct"], levels if are_all else None)


def _shape(
    request: TrainingRequest, columns: ColumnIndex, roles: Roles, kinds: dict[str, Kind]
) -> Shape:
    terms = sum(
        min(columns[name]["distinct"], MAX_LEVELS) if kind == "category" else 1
        for name, kind in kinds.items()
    )
    outputs = 1 if request.task == "regression" else roles.target["distinct"]
    rows = columns.dataset.rows - roles.target["missing"]
    if (weights := roles.weights) is not None and weights["whole"]:
        is_guessed = request.weights_are == "auto" and is_named_as_count(weights["name"])
        if is_guessed or request.weights_are == "counts":
            rows = int(min(rows * max(weights["median"], 1), most_rows(rows, len(kinds))))
    return Shape(rows, len(kinds), terms, outputs)


def _characters(columns: ColumnIndex, kinds: dict[str, Kind]) -> int:
    """About how much text there is: what the other columns leave of the file."""
    dataset = columns.dataset
    if "text" not in kinds.values():
        return 0
    others = sum(kinds.get(column["name"]) != "text" for column in dataset.columns)
    return max(dataset.size - 10 * others * dataset.rows, 30 * dataset.rows)


def _filled(
    request: TrainingRequest,
    family: Family,
    columns: ColumnIndex,
    roles: Roles,
    kinds: dict[str, Kind],
) -> dict[str, Any]:
    # An `alias` of null means "none", so one that was not given stays out.
    filled = request.model_dump(mode="json", exclude={"alias"} - request.model_fields_set)
    names = roles.names()
    filled["evaluation"] |= {"group": names["group"], "time": names["time"]}
    has_two_classes = request.task == "classification" and roles.target["distinct"] == 2
    if has_two_classes and request.threshold is None:
        filled["threshold"] = DEFAULT_THRESHOLD
    return filled | {
        "target": names["target"],
        "algorithm": family.describe(),
        "features": list(kinds),
        "exclude": [],
        "monotone": settle_monotone(request, family, columns, roles.target, kinds),
        "types": columns.types(request) | kinds,
        "weights": names["weights"],
        "calibration": settle_calibration(request, family),
    }
