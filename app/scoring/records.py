"""Which version scores, and what it found."""

from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from app.scoring.unusual import UnusualCells
from models.core.arrays import Floats, Integers
from models.data.table import Features


@dataclass(frozen=True)
class Version:
    """What serving needs of a registry row."""

    model: str
    number: int
    artifact_blob: str
    threshold: float | None
    reading: dict[str, Any]


class Scored(Struct):
    """`decided` holds each row's position in the classes; it is all zeros for a regression."""

    features: Features
    answers: Floats
    decided: Integers
    threshold: float | None
    findings: list[UnusualCells]
