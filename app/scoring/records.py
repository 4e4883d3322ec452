"""Which version scores, and what it found."""

from dataclasses import dataclass
from typing import Any, Self

from app.registry.tables import VersionRow
from app.scoring.unusual import UnusualCells
from models.core.arrays import Floats, Integers


@dataclass(frozen=True)
class Version:
    """What serving needs of a registry row."""

    model: str
    number: int
    artifact_blob: str
    threshold: float | None
    reading: dict[str, Any]

    @classmethod
    def of(cls, row: VersionRow) -> Self:
        return cls(row.model, row.number, row.artifact_blob, row.threshold, row.reading)


@dataclass(slots=True)
class Scored:
    """`decided` holds each row's position in the classes; it is all zeros for a regression."""

    answers: Floats
    decided: Integers
    threshold: float | None
    findings: list[UnusualCells]
