"""Compares an alias's own version with each shadow and canary, on the time that they shared."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from app.monitoring.labelled import Labelled, LogReader
from app.monitoring.segments import ANSWERS, SHADOWED
from app.registry.tables import VersionRow
from models.reports.comparing import compare


def compare_versions(
    log: LogReader, versions: Mapping[int, VersionRow]
) -> Iterator[dict[str, Any]]:
    """Versions with other classes have no common measure, and get no test."""
    for kind in ("shadow", "canary"):
        pairs = {(each.main, getattr(each, kind)) for each in log.segments}
        for a, b in sorted((a, b) for a, b in pairs if a in versions and b in versions):
            assert a is not None
            paired, first, second = kind == "shadow", versions[a], versions[b]
            shared = [each for each in log.segments if (each.main, getattr(each, kind)) == (a, b)]
            sides = [
                log.labelled(version, [s for s in shared if (s.version, s.kind) == (number, role)])
                for version, number, role in (
                    (first, a, ANSWERS),
                    (second, b, SHADOWED if paired else ANSWERS),
                )
            ]
            own, other = _in_pairs(log, *sides) if paired else _apart(log, *sides)
            del sides
            rows = len(own) if paired else len(own) + len(other)
            test: dict[str, Any] = {"p_value": None}
            if first.classes == second.classes:
                test = compare(own.held_out(first), other.held_out(second), paired=paired)
            yield {"a": a, "b": b, "kind": kind, "paired": paired, "rows": rows, **test}


def _in_pairs(log: LogReader, own: Labelled, other: Labelled) -> tuple[Labelled, Labelled]:
    partners = np.full(len(log.outcomes.values), -1, np.int32)
    partners[other.places] = np.arange(len(other))
    rows = partners[own.places]
    return own.take(rows >= 0), other.take(rows[rows >= 0])


def _apart(log: LogReader, own: Labelled, other: Labelled) -> tuple[Labelled, Labelled]:
    """An id that both answered counts for the later, which keeps the two samples independent."""
    marks = log.are_latest(np.append(own.places, other.places), np.append(own.times, other.times))
    return own.take(marks[: len(own)]), other.take(marks[len(own) :])
