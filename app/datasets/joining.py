"""Several datasets with the same columns, as one that holds their rows in turn."""

import hashlib
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

from app.datasets.tables import DatasetRow
from app.reading.cells import CellRule, listed
from app.reading.centuries import first_year_holding
from app.reading.dates import cell_readings, has_short_year
from models.core.errors import BadInput
from models.core.labels import label_of, loose_key
from models.data.stacking import spelt_alike

Profile = dict[str, Any]


def join(members: Sequence[DatasetRow]) -> DatasetRow:
    """It is never stored. It has the first member's id, and that one's names and their order."""
    first = members[0]
    if len(members) == 1:
        return first
    if len({member.id for member in members}) < len(members):
        raise BadInput("invalid_option", "`dataset` lists an id more than once.")
    rows = [member.rows for member in members]
    matched = list(zip(*(_in_order_of(first, member) for member in members), strict=True))
    joined = DatasetRow(
        id=first.id,
        rows=sum(rows),
        size=sum(member.size for member in members),
        sha256=hashlib.sha256("".join(member.sha256 for member in members).encode()).hexdigest(),
        columns=[_profile(profiles, rows) for profiles in matched],
        reading=_reading(members, matched),
    )
    joined.members = tuple(members)
    return joined


def _in_order_of(first: DatasetRow, other: DatasetRow) -> list[Profile]:
    exact = {column["name"]: column for column in other.columns}
    loose = {loose_key(name): column for name, column in exact.items()}
    names = [column["name"] for column in first.columns]
    found = {name: exact.get(name) or loose.get(loose_key(name)) for name in names}
    columns = [column for column in found.values() if column is not None]
    lacking = [name for name, column in found.items() if column is None]
    # Logged rows bring their ids, which would be no feature anyway.
    ids = {name for name, column in exact.items() if column["identifier"]}
    extra = sorted(exact.keys() - ids - {column["name"] for column in columns})
    if lacking or extra:
        fault = f"lacks {listed(lacking)}" if lacking else f"also has {listed(extra)}"
        raise BadInput(
            "invalid_column",
            f"The datasets must have the same columns, but beside {first.id}, {other.id} {fault}.",
        )
    return columns


def _reading(members: Sequence[DatasetRow], matched: Sequence[Sequence[Profile]]) -> dict[str, Any]:
    """The first's, with every member's missing marks, and the levels that any merges or parts."""
    marks = {mark for member in members for mark in member.reading.get("missing", ())}
    columns = dict(members[0].reading.get("columns", {}))
    for profiles in matched:
        name, apart = profiles[0]["name"], set()
        for member, profile in zip(members, profiles, strict=True):
            spellings = CellRule.of(member.reading, profile["name"]).spellings
            apart |= {text for text, level in spellings.items() if text == level}
            if profile["missing"]:  # Beside blanks, a mark means something else.
                apart |= marks.intersection(each["value"] for each in profile.get("commonest", ()))
        if spellings := _merged(members, profiles) | {text: text for text in sorted(apart)}:
            columns[name] = columns.get(name, {}) | {"spellings": spellings}
        if years := _short_years(members, profiles):
            first_year = first_year_holding(min(years), max(years))
            columns[name] = columns.get(name, {}) | {"first_year": first_year}
    return members[0].reading | {"missing": sorted(marks), "columns": columns}


def _short_years(members: Sequence[DatasetRow], profiles: Sequence[Profile]) -> list[int]:
    """The first and last year of each member that gives two digits, as it reads them itself."""
    years = []
    for member, profile in zip(members, profiles, strict=True):
        if profile["type"] == "date" and has_short_year(profile.get("min", "")):
            rule = CellRule.of(member.reading, profile["name"])
            for end in (profile["min"], profile["max"]):
                for seconds in cell_readings(end, rule.order, rule.first_year)[:1]:
                    years.append((date(1970, 1, 1) + timedelta(seconds=seconds)).year)
    return years


def _merged(members: Sequence[DatasetRow], profiles: Sequence[Profile]) -> dict[str, str]:
    """Spellings that any member takes for one word get the earliest member's level."""
    earliest: dict[str, str] = {}
    merged: dict[str, str] = {}
    for member, profile in zip(members, profiles, strict=True):
        for common in profile.get("commonest", ()):
            earliest.setdefault(common["value"].lower(), common["value"])
        for text, level in CellRule.of(member.reading, profile["name"]).spellings.items():
            if text != level:
                merged |= dict.fromkeys((text, level), earliest.setdefault(level.lower(), level))
    return {text: level for text, level in merged.items() if text != level}


def _profile(profiles: Sequence[Profile], rows: Sequence[int]) -> Profile:
    """That of the member with the most values, which decides the type, amended by the others.

    The profiles do not list every value, so `distinct` is a bound: the least, or for ids the most.
    """
    filled = [count - profile["missing"] for profile, count in zip(profiles, rows, strict=True)]
    lead = profiles[filled.index(max(filled))]
    alike = [p for p in profiles if p["type"] == lead["type"] and p["distinct"]] or [lead]
    known = {label for labels in spelt_alike(map(_known_values, alike)) for label in labels}
    counts = [profile["distinct"] for profile in profiles]
    joined = lead | {
        "name": profiles[0]["name"],
        "missing": sum(rows) - sum(filled),
        "distinct": sum(counts) if lead["identifier"] else max(*counts, len(known)),
    }
    joined["unlogged"] = any(profile.get("unlogged") for profile in profiles)
    if doubts := [p["doubtful_class"] for p in profiles if "doubtful_class" in p]:
        joined["doubtful_class"] = doubts[0]
    if lead["type"] == "number":
        joined["min"], joined["max"] = min(p["min"] for p in alike), max(p["max"] for p in alike)
        joined["whole"] = all(profile["whole"] for profile in alike)
    return joined


def _known_values(profile: Profile) -> tuple[str, ...]:
    ends = [profile[end] for end in ("min", "max") if end in profile]
    return (*map(label_of, ends), *(common["value"] for common in profile.get("commonest", ())))
