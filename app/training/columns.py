"""Chooses a request's columns and checks them, from the dataset's profile alone."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import combinations
from typing import Any, cast

from app.core.settings import Settings
from app.datasets.tables import DatasetRow
from app.reading.cells import quoted
from app.reading.names import match_names
from app.training.id_names import holds_ids
from app.training.schemas import TrainingRequest
from models.core.errors import BadInput, Fault
from models.core.labels import loose_key
from models.core.notice import Notice
from models.data.table import Kind
from models.family import Family

Profile = dict[str, Any]

_MOST_NAMED = 50
_MANY_CLASSES = 20
_MANY_WHOLE_CLASSES = 100
_USE_REGRESSION = 'To predict the number itself, set `"task": "regression"`.'


@dataclass(frozen=True)
class Roles:
    """The columns that are not features."""

    target: Profile
    weights: Profile | None
    group: Profile | None
    time: Profile | None

    def names(self) -> dict[str, str | None]:
        return {role: column and column["name"] for role, column in vars(self).items()}


class ColumnIndex:
    """Looks up many names in a wide dataset without searching it each time."""

    def __init__(self, dataset: DatasetRow) -> None:
        self.dataset = dataset
        self._exact: dict[str, Profile] = {column["name"]: column for column in dataset.columns}

    def __getitem__(self, name: str) -> Profile:
        return self._find([name])[0]

    def names(self, asked: Collection[str]) -> list[str]:
        return list(dict.fromkeys(column["name"] for column in self._find(asked)))

    def types(self, request: TrainingRequest) -> dict[str, Kind]:
        found = zip(self._find(request.types), request.types.values(), strict=True)
        return {column["name"]: kind for column, kind in found}

    def _find(self, asked: Collection[str]) -> list[Profile]:
        """Names that are not exact are matched together, since each search reads every column."""
        inexact = {loose_key(name): name for name in asked if name not in self._exact}
        positions = match_names(inexact.values(), list(self._exact)) if inexact else []
        near = {key: self.dataset.columns[p] for key, p in zip(inexact, positions, strict=True)}
        return [self._exact.get(name) or near[loose_key(name)] for name in asked]


def find_roles(columns: ColumnIndex, request: TrainingRequest, settings: Settings) -> Roles:
    optional = (request.weights, request.evaluation.group, request.evaluation.time)
    roles = Roles(columns[request.target], *(None if n is None else columns[n] for n in optional))
    named = [(role, name) for role, name in roles.names().items() if name is not None]
    for (role, name), (other_role, other_name) in combinations(named, 2):
        if name == other_name:
            raise BadInput(
                "invalid_column", f"`{name}` cannot be both `{role}` and `{other_role}`."
            )
    if request.task == "regression":
        _require_numbers(roles.target, "A regression's target")
    else:
        _check_classes(roles.target, columns.dataset.rows, settings)
        if roles.target["name"] not in columns.types(request):
            _refuse_measurements(roles.target)
    if roles.weights is not None:
        _require_numbers(roles.weights, "`weights`")
    if roles.time is not None and roles.time["type"] != "date":
        _require_numbers(roles.time, "`time`, unless it holds dates,")
    return roles


def choose_features(
    columns: ColumnIndex, request: TrainingRequest, roles: Roles, family: Family
) -> tuple[dict[str, Kind], list[Notice]]:
    """Each feature's type, and a warning for each column that was left out unasked."""
    types = columns.types(request)
    role_of = {name: role for role, name in roles.names().items()}
    excluded = set(columns.names(request.exclude))
    listed = request.features is not None
    names = columns.names(request.features or [c["name"] for c in columns.dataset.columns])
    kinds: dict[str, Kind] = {}
    left_out: list[Notice] = []
    for name in names:
        if name in excluded or (name in role_of and not listed):
            continue
        kind: Kind = types.get(name) or columns[name]["type"]
        asked_for = listed or name in types
        notice = _role_notice(name, role_of[name]) if name in role_of else None
        notice = notice or (None if asked_for else _useless(columns[name]))
        notice = notice or _unread(name, kind, family, asked_for)
        if notice is not None:
            left_out.append(notice)
            continue
        kinds[name] = kind
    # Among ids, `207a` is no slip.
    _refuse_strays([columns[n] for n in kinds if n not in types and not holds_ids(columns[n])])
    if not kinds:
        reasons = " ".join(notice.message for notice in left_out[:5])
        raise BadInput("no_features", f"No column is left to learn from. {reasons}".strip())
    return kinds, _abridged(left_out)


def _role_notice(name: str, role: str) -> Notice:
    if role == "target":
        raise BadInput("invalid_column", f"`{name}` is the target. Take it out of `features`.")
    return Notice("column_left_out", f"Left out `{name}`, since it is the `{role}` column.", name)


def _useless(column: Profile) -> Notice | None:
    name, keep = column["name"], "To use it, name it in `features` or `types`."
    if column["distinct"] + (column["missing"] > 0) < 2:
        return Notice("constant_column", f"Left out `{name}`: it is the same in every row.", name)
    if column.get("unlogged"):  # It may well have been excluded as a leak.
        message = f"Left out `{name}`: the served version did not read it, so no log has it. {keep}"
        return Notice("column_left_out", message, name)
    if column.get("spill"):
        message = f"Left out `{name}`: it has no name and is mostly empty. {keep}"
        return Notice("column_left_out", message, name)
    if column["type"] == "date" and "min" not in column:
        message = f"Left out `{name}`: it does not show which part is the day. Write 2024-01-31."
        return Notice("date_column", message, name)
    if column["identifier"] and column["type"] != "date":
        message = f"Left out `{name}`: it looks like an identifier. {keep}"
        return Notice("identifier_column", message, name)
    return None


def _unread(name: str, kind: Kind, family: Family, asked_for: bool) -> Notice | None:
    as_category = "give it the type `category` in `types`"
    if kind == "text" and not family.reads_text():
        message = (
            f"Left out `{name}`: this algorithm does not read text. The trees, `naive_bayes` and "
            f"`logistic` do; or {as_category}."
        )
        return Notice("text_unused", message, name)
    if kind != "date" or family.reads_dates():
        return None
    why = "holds dates, which this algorithm does not read. The trees and `auto` do."
    if asked_for:
        mend = f"Use one of those, leave it out, or {as_category}."
        raise BadInput("invalid_column", f"`{name}` {why} {mend}")
    return Notice("date_column", f"Left out `{name}`: it {why}", name)


def _abridged(notices: list[Notice]) -> list[Notice]:
    if len(notices) <= _MOST_NAMED:
        return notices
    message = f"Left out {len(notices) - _MOST_NAMED:,} more columns. `features` lists those used."
    return [*notices[:_MOST_NAMED], Notice("column_left_out", message)]


def _refuse_strays(columns: list[Profile]) -> None:
    """All at once, so that mending them takes one more request."""
    strays = [column["stray"] for column in columns if column.get("stray")]
    if not strays:
        return
    detail = strays[0]["message"]
    if others := [f"`{stray['column']}` ({quoted(stray['value'])})" for stray in strays[1:]]:
        more = f" and {len(others) - _MOST_NAMED:,} more" * (len(others) > _MOST_NAMED)
        detail += f" The same goes for {', '.join(others[:_MOST_NAMED])}{more}."
    faults = [{key: item for key, item in stray.items() if key != "value"} for stray in strays]
    raise BadInput("stray_value", detail, cast(list[Fault], faults))


def _require_numbers(column: Profile, role: str) -> None:
    _refuse_strays([column])
    if column["type"] != "number":
        raise BadInput(
            "invalid_column",
            f"{role} must hold numbers, but `{column['name']}` is of type `{column['type']}`.",
        )


def _check_classes(target: Profile, rows: int, settings: Settings) -> None:
    name, distinct, labelled = target["name"], target["distinct"], rows - target["missing"]
    if mark := target.get("doubtful_class"):
        raise BadInput(
            "ambiguous_class",
            f"In `{name}`, {mark!r} could be a class or a row with no label. Upload the file "
            f"with `missing={mark}` if it is no label. If it is a class, rename it, or give "
            "`missing` without it.",
        )
    if distinct < 2:
        raise one_class(name, distinct)
    mend = "Choose a column of class labels."
    if target["type"] == "number":
        mend = _USE_REGRESSION
    if distinct > 4 and distinct > labelled * (0.5 if distinct > _MANY_CLASSES else 0.8):
        raise BadInput(
            "too_many_classes",
            f"`{name}` has {distinct:,} different values in {labelled:,} rows, so there is no "
            f"class to learn. {mend}",
        )
    if distinct > settings.max_classes:
        raise BadInput(
            "too_many_classes",
            f"`{name}` has {distinct:,} classes; the limit is {settings.max_classes:,} "
            f"(ODDSMITH_MAX_CLASSES). {mend}",
        )


def _refuse_measurements(target: Profile) -> None:
    if target["type"] != "number":
        return
    distinct = target["distinct"]
    if target["whole"]:
        # Classes that are numbered in turn leave few gaps.
        gaps = target["max"] - target["min"] + 1 - distinct
        is_amount, what = distinct > _MANY_WHOLE_CLASSES and gaps > distinct / 10, "whole numbers"
    else:
        is_amount, what = distinct > _MANY_CLASSES, "numbers with decimals"
    if is_amount:
        raise BadInput(
            "too_many_classes",
            f"`{target['name']}` holds {distinct:,} different {what}. "
            f"{_USE_REGRESSION} If they are class labels, give it the type `category` in `types`.",
        )


def one_class(name: str, found: int) -> BadInput:
    got = "only one class" if found else "no values"
    return BadInput("one_class", f"Expected at least two classes, but `{name}` has {got}.")
