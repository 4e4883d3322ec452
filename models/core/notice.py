"""What the API calls a warning: something the user should know about an answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from models.core.errors import MAX_LISTED
from models.core.stored import Stored


@dataclass(frozen=True)
class Notice(Stored, tag="notice"):
    code: str
    message: str
    column: str | None = None
    rows: tuple[int, ...] | None = None

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


def listing(names: Sequence[str]) -> str:
    """Names for a warning's message."""
    shown = ", ".join(f"`{name}`" for name in names[:MAX_LISTED])
    return f"{shown} and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else shown
