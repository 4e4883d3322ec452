"""What the API calls a warning: something the user should know about an answer."""

from dataclasses import dataclass
from typing import Any

from models.stored import Stored


@dataclass(frozen=True)
class Notice(Stored, tag="notice"):
    code: str
    message: str
    column: str | None = None
    rows: tuple[int, ...] | None = None

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}
