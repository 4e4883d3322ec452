"""What was understood of a table: each column's type and figures, and what looks wrong."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Protocol

import polars as pl

from app.reading.cells import CellRule, Mark, listed, quoted
from app.reading.centuries import USUAL_FIRST_YEAR, YEARS_AHEAD
from app.reading.names import with_invented_names
from app.reading.numbers import agreed_decimal
from app.reading.options import ReadOptions
from app.reading.profile.identifiers import is_identifier
from app.reading.profile.inference import InferredColumn, Scaled, infer
from app.reading.profile.levels import WORD_MARKS, doubtful_class, spelt_alike, weigh_marks
from app.reading.source import PLACE, Source, as_text, key
from models.core.errors import BadInput
from models.core.labels import SPREADSHEET_ERRORS
from models.core.notice import Notice
from models.core.threads import map_ahead

MAX_WARNINGS = 100
#: An unnamed column that is filled in at most this share of the rows holds what spilt over.
_SPILL_SHARE = 0.25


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
    findings, rule, decimal, doubts = _infer_all(source, columns, rows, options)
    kept = [k for k, name in names.items() if name or findings[k].facts["distinct"]]
    if not kept:
        raise BadInput("empty_file", "The table has no columns.")
    described, notices, particulars = [], list(source.notices), {}
    called, has_header = with_invented_names(source.names), source.reading.get("header", True)
    stray_places = _stray_places(findings, columns)
    for k in kept:
        finding = findings[k]
        name, is_unnamed = called[int(k)], has_header and not names[k]
        is_index = k == kept[0] and is_unnamed and finding.facts["distinct"] > rows / 2
        column = {"name": name, "key": k, "type": finding.type, **finding.facts}
        column["identifier"] = is_index or is_identifier(name, finding, rows, len(kept))
        if finding.type == "number":
            column["decimal"] = options.decimal or finding.punctuation.decimal or decimal
            notices += _doubt_notices(column, finding, source, columns)
        if finding.stray is not None:
            column["stray"] = _stray(name, finding.stray, source.unit, stray_places[k])
            notices.append(Notice("stray_value", column["stray"]["message"], name))
        if not names[k] and (has_header or finding.type != "number"):
            column["spill"] = rows - finding.facts["missing"] <= rows * _SPILL_SHARE
        if options.missing is None and (
            mark := doubtful_class(finding.levels, doubts.get(k, set()))
        ):
            column["doubtful_class"] = mark
        if own := _particulars(finding):
            particulars[name] = own
        if is_unnamed:
            message = f"Column {int(k) + 1} has no name, so it is called {quoted(name)}."
            notices.append(Notice("unnamed_column", message, name))
        notices += _column_notices(name, finding, rule, options)
        described.append(column)
    if source.unit == "line" and has_header:
        notices[:0] = _second_header_notices(described, columns)
    groups_by_comma = any(
        findings[c["key"]].punctuation.has_commas and c.get("decimal") == "." for c in described
    )
    reading = source.reading | {
        "decimal": decimal,
        "thousands": "," if groups_by_comma else None,
        "missing": sorted(rule.missing),
        "marks_named": options.missing is not None,
        "columns": particulars,
    }
    return Profile(described, reading, [notice.to_json() for notice in notices[:MAX_WARNINGS]])


def _infer_all(
    source: Source, columns: ColumnSource, rows: int, options: ReadOptions
) -> tuple[dict[str, InferredColumn], CellRule, Mark | None, dict[str, set[str]]]:
    """Type each column alone, then again those for which the rest of the file settles something.

    The last result holds each category's marks that were read as gaps, but may be levels.
    """
    finds_marks, is_forced = options.missing is None, options.decimal is not None

    def infer_each(rules: dict[str, CellRule]) -> dict[str, InferredColumn]:
        def infer_one(keyed: tuple[str, pl.Series | Scaled]) -> InferredColumn:
            k, cells = keyed
            declared = source.declared.get(k)
            return infer(cells, rules[k], declared, finds_marks=finds_marks, is_forced=is_forced)

        keyed = zip(rules, columns.quickest(list(rules)), strict=True)
        return dict(zip(rules, map_ahead(infer_one, keyed), strict=True))

    rule = CellRule(frozenset(options.missing or ()), options.decimal or ".")
    findings = infer_each(dict.fromkeys(map(key, range(len(source.names))), rule))
    proven = [finding.punctuation.decimal for finding in findings.values()]
    decimal = options.decimal or agreed_decimal([source.reading.get("decimal"), *proven])
    gapped = [f for f in findings.values() if finds_marks and f.are_gaps and f.marks]
    missing = rule.missing.union(*(finding.marks for finding in gapped))
    most_gaps = max((finding.facts["missing"] for finding in gapped), default=0)
    rule = replace(rule, missing=missing, decimal=decimal or ".")
    again = {k: rule for k, f in findings.items() if f.punctuation.doubtful and decimal == ","}
    doubts = {}
    for k, finding in findings.items():
        if counts := {mark: n for mark, n in finding.mark_counts.items() if mark in missing}:
            levels, doubts[k] = weigh_marks(counts, finding.facts["missing"], rows, most_gaps)
            kept = counts if source.declared.get(k) == "category" else levels
            again[k] = replace(rule, spellings={mark: mark for mark in kept})
    return findings | infer_each(again), rule, decimal, doubts


def _particulars(finding: InferredColumn) -> dict[str, Any]:
    """The fields of `CellRule` that this column needs for itself."""
    if finding.type == "date":
        own = {"order": finding.order, "first_year": finding.first_year}
        return {name: value for name, value in own.items() if value != getattr(CellRule, name)}
    if finding.type != "number":
        return {"spellings": dict(finding.spellings)} if finding.spellings else {}
    if finding.unit:
        return {"unit": finding.unit}
    facts = finding.facts
    return {"is_flag": True} if facts["whole"] and 0 <= facts["min"] <= facts["max"] <= 1 else {}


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
    column: dict[str, Any], finding: InferredColumn, source: Source, columns: ColumnSource
) -> Iterator[Notice]:
    """A lone point is a decimal point, as a rule; a lone comma has no rule.

    Between semicolons, nor has the point of `1.234` beside `987`, where a guess would reorder them.
    """
    name, doubtful = column["name"], finding.punctuation.doubtful
    if doubtful is None:
        return
    delimiter = source.reading.get("delimiter", "")
    if column["decimal"] is None and (
        finding.punctuation.has_commas or (delimiter == ";" and _has_bare(column["key"], columns))
    ):
        message = f"The mark in {quoted(doubtful)} could be for thousands or for decimals"
        raise BadInput(
            "ambiguous_number",
            f"{message}, and nothing else in the file settles it (column {quoted(name)}). "
            "Give the `decimal` parameter as `.` or `,`.",
            [{"column": name, "message": f"{message}."}],
        )
    unusual_mark = {";": None, ",": ","}.get(delimiter, "")
    if column["decimal"] == unusual_mark:
        mark = column["decimal"] or "."
        message = (
            f"Numbers such as {quoted(doubtful)} were read with `{mark}` as the decimal mark. "
            "If that is wrong, give the `decimal` parameter."
        )
        yield Notice("decimal_guessed", message, name)


def _has_bare(k: str, columns: ColumnSource) -> bool:
    [cells] = columns.cells([k])
    return as_text(cells).str.contains("^-?[1-9][0-9]{1,2}$").any()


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
        yield notice("ambiguous_dates", "does not show which part is the day. Write 2024-01-31.")
    if finding.short_years is not None:
        first, last = finding.short_years
        if first < USUAL_FIRST_YEAR or last > date.today().year + YEARS_AHEAD:
            read = f"has two-digit years, which were read as {first} to {last}"
            yield notice("century_guessed", f"{read}. If that is wrong, write them in full.")
    if finding.non_number is not None:
        cause = f"cells such as {quoted(finding.non_number)}"
        yield notice(
            "partly_numbers", f"holds many numbers, but is not numeric because of {cause}."
        )
    if finding.unit and finding.type == "number":
        yield notice("units_in_cells", f"was read as numbers in {quoted(finding.unit)}.")
    if finding.levels is None or finding.stray is not None:
        return
    words = (finding.marks - rule.missing - WORD_MARKS) | (rule.missing & set(finding.spellings))
    if words and options.missing is None:
        advice = "If it means that the value is missing, give it in the `missing` parameter."
        yield notice("mark_kept", f"has {listed(sorted(words))} as a category. {advice}")
    if merged := next((pair for pair in finding.spellings.items() if len(set(pair)) > 1), None):
        yield notice("similar_levels", f"has {listed(merged)}, which were read as one category.")
    elif twins := spelt_alike(finding.levels):
        yield notice("similar_levels", f"has {listed(twins)} as separate categories.")
    if finding.unit:
        advice = "To use its values as numbers, remove the unit."
        yield notice("units_in_cells", f"is a category because of {quoted(finding.unit)}. {advice}")
