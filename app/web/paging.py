"""Listings are paged by key, so that a late page costs no more than the first."""

from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, Query
from pydantic import Field
from sqlalchemy import Select
from sqlalchemy.orm import InstrumentedAttribute, Session

from app.web.schemas import Reply, ShortText
from models.core.errors import BadInput

T = TypeVar("T")


class Page(Reply, Generic[T]):
    items: list[T]
    next: str | None = Field(description="Pass as `after` for the next page; null on the last.")


@dataclass(frozen=True)
class Cursor:
    limit: Annotated[int, Query(ge=1, le=1000)] = 100
    after: Annotated[ShortText | None, Query(description="The last page's `next`.")] = None

    def fetch(
        self, db: Session, query: Select[T], key: InstrumentedAttribute[Any], *, descending: bool
    ) -> tuple[list[T], str | None]:
        """One page of rows in the order of a unique key, and the cursor of the next."""
        if self.after is not None:
            after = _whole_number(self.after) if key.type.python_type is int else self.after
            query = query.where(key < after if descending else key > after)
        ordered = query.order_by(key.desc() if descending else key).limit(self.limit + 1)
        rows = list(db.scalars(ordered))
        has_more = len(rows) > self.limit
        del rows[self.limit :]
        return rows, str(getattr(rows[-1], key.key)) if has_more else None


Paging = Annotated[Cursor, Depends()]


def _whole_number(cursor: str) -> int:
    if not (cursor.isdecimal() and len(cursor) < 10):
        raise BadInput("invalid_cursor", f"`after` must be a page's `next`, got {cursor!r}.")
    return int(cursor)
