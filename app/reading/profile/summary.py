"""What was understood of a table: each column's type and figures, and what looks wrong."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import polars as pl

from app.reading.cells import SPREADSHEET_ERRORS, CellRule, Mark, listed, quoted
from app.reading.layout import is_number
from app.reading.numbers import agreed_decimal
from app.reading.options import ReadOptions
from app.reading.profile.identifiers import is_identifier
from app.reading.profile.inference import InferredColumn, Scaled, infer
from app.reading.source import PLACE, Source, as_text, key
from models.core.errors import BadInput
from models.core.notice import Notice
from models.core.threads import map_ahead

MAX_WARNINGS = 100


class ColumnSource(Protocol):
    """Gives the whole of each column that is asked for by its key."""

    def cells(self, keys: Sequence[str]) -> Iterable[pl.Series]:
        """As text or an enum, unless all of it is numbers."""

    def quickest(self, keys: Sequence[str]) -> Iterable[pl.Series | Scaled]:
        """The same, or scaled by the least power of ten that makes every number whole."""


@dataclass(frozen=True)
class Profile:
    """A column's `key` is its name in the chunks."""

    columns: list[dict[str, Any]]
    reading: dict[str, Any]
    warnings: list[dict[str, Any]]


def profile(source: Source, columns: ColumnSource, rows: int, options: ReadOptions) -> Profile:
    """Call this once the source's chunks have been read."""
    names = {key(position): name for position, name in enumerate(source.names)}
    findings, rule, decimal = _infer_all(
        list(names), columns, options, source.reading.get("decimal")
    )
    kept = [k for k, name in names.items() if name or findings[k].facts["distinct"]]
    if not kept:
        raise BadInput("empty_file", "The table has no columns.")
    described, notices = [], list(source.notices)
    if source.unit == "line":
        notices += _header_notices(names, findings)
    stray_places = _stray_places(findings, columns)
    for k in kept:
        finding = findings[k]
        name = names[k] or _invented_name(k, source.names)
        is_index = k == kept[0] and not names[k] and finding.facts["distinct"] > rows / 2
        column = {"name": name, "key": k, "type": finding.type, **finding.facts}
        column["identifier"] = is_index or is_identifier(name, finding, rows, len(kept))
        if finding.type == "number":
            column["decimal"] = options.decimal or finding.punctuation.decimal or decimal
            notices += _doubt_notices(column, finding, source)
        if finding.stray is not None:
            column["stray"] = _stray(name, finding.stray, source.unit, stray_places[k])
            notices.append(Notice("stray_value", column["stray"]["message"], name))
        if not names[k]:
            message = f"Column {int(k) + 1} has no name, so it is called {quoted(name)}."
            notices.append(Notice("unnamed_column", message, name))
        notices += _column_notices(name, finding, rule, options)
        described.append(column)
    if source.unit == "line":
        notices[:0] = _second_header_notices(described, columns)
    groups_by_comma = any(
        findings[c["key"]].punctuation.has_commas and c.get("decimal") == "." for c in described
    )
    reading = source.reading | {
        "decimal": decimal,
        "thousands": "," if groups_by_comma else None,
        "missing": sorted(rule.missing),
    }
    return Profile(described, reading, [notice.to_json() for notice in notices[:MAX_WARNINGS]])


def _infer_all(
    keys: list[str], columns: ColumnSource, options: ReadOptions, seen: Mark | None
) -> tuple[dict[str, InferredColumn], CellRule, Mark | None]:
    """Type each column alone, then again those for which the rest of the file settles something."""
    finds_marks = options.missing is None

    def infer_each(chosen: list[str], rule: CellRule) -> dict[str, InferredColumn]:
        is_forced = options.decimal is not None
        infer_one = partial(infer, rule=rule, finds_marks=finds_marks, is_forced=is_forced)
        return dict(zip(chosen, map_ahead(infer_one, columns.quickest(chosen)), strict=True))

    rule = CellRule(frozenset(options.missing or ()), options.decimal or ".")
    findings = infer_each(keys, rule)
    proven = [finding.punctuation.decimal for finding in findings.values()]
    decimal = options.decimal or agreed_decimal([seen, *proven])
    found = [f.marks for f in findings.values() if finds_marks and f.are_gaps]
    rule = replace(rule, missing=rule.missing.union(*found), decimal=decimal or ".")
    affected = [
        k
        for k, finding in findings.items()
        if (finding.marks & rule.missing and not finding.are_gaps)
        or (finding.punctuation.doubtful and decimal == ",")
    ]
    return findings | infer_each(affected, rule), rule, decimal


def _invented_name(k: str, names: Sequence[str]) -> str:
    name = f"column_{int(k) + 1}"
    while name in names:
        name += "_"
    return name


def _stray_places(findings: dict[str, InferredColumn], columns: ColumnSource) -> dict[str, int]:
    """The columns are asked for together, since a row of units puts a stray in thousands."""
    keys = [k for k, finding in findings.items() if finding.stray is not None]
    if not keys:
        return {}
    [places] = columns.cells([PLACE])
    return {
        k: places.filter(as_text(cells) == findings[k].stray)[0]
        for k, cells in zip(keys, columns.cells(keys), strict=True)
    }


def _stray(name: str, value: str, unit: str, place: int) -> dict[str, Any]:
    message = (
        f"The column {quoted(name)} holds numbers, but {unit} {place} has {quoted(value)}. "
        "Mend that cell, list it in the upload's `missing` parameter, or give the column's type "
        "in `types`."
    )
    return {"message": message, "column": name, unit: place, "value": value[:200]}


def _doubt_notices(
    column: dict[str, Any], finding: InferredColumn, source: Source
) -> Iterator[Notice]:
    """A lone point is a decimal point, as a rule; a lone comma has no rule."""
    name, doubtful = column["name"], finding.punctuation.doubtful
    if doubtful is None:
        return
    if column["decimal"] is None and finding.punctuation.has_commas:
        message = f"The mark in {quoted(doubtful)} could be for thousands or for decimals"
        raise BadInput(
            "ambiguous_number",
            f"{message}, and nothing else in the file settles it (column {quoted(name)}). "
            "Give the `decimal` parameter as `.` or `,`.",
            [{"column": name, "message": f"{message}."}],
        )
    unusual_mark = {";": None, ",": ","}.get(source.reading.get("delimiter", ""), "")
    if column["decimal"] == unusual_mark:
        mark = column["decimal"] or "."
        message = (
            f"Numbers such as {quoted(doubtful)} were read with `{mark}` as the decimal mark. "
            "If that is wrong, give the `decimal` parameter."
        )
        yield Notice("decimal_guessed", message, name)


def _header_notices(names: dict[str, str], findings: dict[str, InferredColumn]) -> Iterator[Notice]:
    over_numbers = [name for k, name in names.items() if name and findings[k].type == "number"]
    if over_numbers and all(map(is_number, over_numbers)):
        message = (
            f"The columns' names are numbers ({listed(over_numbers, 3)}). "
            "If that line is data, add a header above it."
        )
        yield Notice("header_looks_like_data", message)


def _second_header_notices(
    described: list[dict[str, Any]], columns: ColumnSource
) -> Iterator[Notice]:
    """Words over every column of numbers are the real header, or units, or a row of slips."""
    lines = {column["stray"]["line"] for column in described if "stray" in column}
    if len(lines) == 1 and all(column["type"] != "number" for column in described):
        [line], [places] = lines, columns.cells([PLACE])
        if line == places[0]:
            message = (
                f"Line {line} has words where the rows below it have numbers. If it is the header, "
                "remove the title or group names above it, which fill every column and so were "
                "taken for the header. If it holds units, remove it."
            )
            yield Notice("second_header", message)


def _column_notices(
    name: str, finding: InferredColumn, rule: CellRule, options: ReadOptions
) -> Iterator[Notice]:
    def notice(code: str, message: str) -> Notice:
        return Notice(code, f"The column {quoted(name)} {message}", name)

    if not finding.facts["distinct"]:
        yield notice("empty_column", "has no values.")
    if errors := sorted(finding.marks.intersection(SPREADSHEET_ERRORS, rule.missing)):
        yield notice("error_cells", f"has spreadsheet errors ({listed(errors)}), read as missing.")
    if finding.type == "date" and "min" not in finding.facts:
        yield notice("ambiguous_dates", "could be day first or month first. Write 2024-01-31.")
    if finding.non_number is not None:
        cause = f"cells such as {quoted(finding.non_number)}"
        yield notice(
            "partly_numbers", f"holds many numbers, but is not numeric because of {cause}."
        )
    if finding.levels is None or finding.stray is not None:
        return
    words = finding.marks - rule.missing - {"None", "none", "NONE"}
    if words and options.missing is None:
        advice = "If it means that the value is missing, give it in the `missing` parameter."
        yield notice("mark_kept", f"has {listed(sorted(words))} as a category. {advice}")
    if twins := _spelt_alike(finding.levels):
        yield notice("similar_levels", f"has {listed(twins)} as separate categories.")
    units = finding.levels.str.extract(r"^-?[0-9][0-9.,]* ?([^0-9]{1,10})$")
    if len(units) > 2 and units.n_unique() == 1 and not units.has_nulls():
        advice = "To use its values as numbers, remove the unit."
        yield notice("units_in_cells", f"is a category because of {quoted(units[0])}. {advice}")


def _spelt_alike(levels: Iterable[str]) -> tuple[str, ...]:
    seen: dict[str, str] = {}
    for level in levels:
        first = seen.setdefault(unicodedata.normalize("NFKC", level).casefold().rstrip("."), level)
        if first != level:
            return first, level
    return ()
