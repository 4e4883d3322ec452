"""One scoring request and its answer, in a form that can cross to the scoring process."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from app.core.errors import Malformed, TooLarge
from app.core.settings import Settings
from app.monitoring.seen import Seen
from app.scoring.cells import Cells
from app.scoring.explanations import Wanted
from app.scoring.predictor import Predictor
from app.scoring.records import Scored
from app.scoring.unusual import UNKNOWN_CATEGORY, refuse
from app.serving.options import ScoringOptions
from app.serving.reply_size import (
    Layout,
    bytes_of_explanations,
    bytes_of_rows,
    bytes_of_warnings,
    check_reply_size,
)
from app.web.validation import invalid_request
from models.data.table import Table

#: The most that one request may take of the event loop, which every other request waits for.
INLINE_BYTES = 2**22
INLINE_SECONDS = 0.025
#: Python code reads far slower than a kernel, and holds the GIL meanwhile. This is the most that
#: it may go through on the loop, and in a thread.
INLINE_PYTHON_BYTES = 2**20
THREAD_PYTHON_BYTES = 2**16
#: So few rows are never worth a second copy of the model.
ALWAYS_INLINE_ROWS = 8
#: The time to put one class's contribution, and a family's own figures for it, into a reply.
SECONDS_PER_CONTRIBUTION = 1e-6
#: Requests wait for the scoring process in turn, so none may explain for longer than this.
MOST_EXPLAINING_SECONDS = 60

Schema = TypeVar("Schema", bound=BaseModel)
Headers = list[tuple[bytes, bytes]]
JSON = (b"content-type", b"application/json")
_NOTHING = Wanted()


class Place(Enum):
    """Where a call is tried, in this order."""

    LOOP = auto()
    THREAD = auto()
    PROCESS = auto()


class NeedsOffload(Exception):
    """This request would hold small ones up, so the next place must take it.

    That place starts again from the body, so this is never raised once rows have been scored.
    """

    #: The call's own, for a door that builds the call again.
    draw: float | None = None


class Call(Struct):
    """A `Struct`, like all that is made for each request, since a dataclass is slower to make."""

    body: bytes
    headers: dict[bytes, bytes]
    query: bytes
    settings: Settings
    place: Place = Place.LOOP
    #: An estimate, once the rows are read.
    reply_bytes: int = 0
    #: What to explain, likewise.
    wanted: Wanted = _NOTHING
    #: Where it falls between 0 and 1, which settles its side of a canary once and for all.
    draw: float | None = None
    #: For a canary or shadow: what the alias's own version takes a bare matrix's columns to be.
    matrix_columns: Sequence[str] | None = None
    #: Set if the model is logged. The handler then gives its `Answer` the ids in this column.
    id_column: str | None = None
    #: Those ids, once the rows are read. Empty if the request has no such column.
    ids: Sequence[Any] = ()
    #: Nobody reads the reply of a shadow, so it explains nothing.
    is_shadow: bool = False

    def offload_if_over(self, size: int) -> None:
        """Call this before Python code that goes through so many bytes or values."""
        limit = INLINE_PYTHON_BYTES if self.place is Place.LOOP else THREAD_PYTHON_BYTES
        if size > limit and self.place is not Place.PROCESS:
            raise NeedsOffload

    def leave_loop(self) -> None:
        if self.place is Place.LOOP:
            raise NeedsOffload

    def read_columns(self, predictor: Predictor, columns: Sequence[Cells]) -> Table:
        """Read one column of cells for each input, unless that is too long for the event loop."""
        is_small = len(columns[0]) <= ALWAYS_INLINE_ROWS and len(self.body) <= THREAD_PYTHON_BYTES
        is_limited = self.place is Place.LOOP and not is_small
        if is_limited and predictor.cells.seconds_to_read(columns) > INLINE_SECONDS:
            raise NeedsOffload
        return predictor.cells.from_columns(columns)

    def score(
        self, predictor: Predictor, table: Table, options: ScoringOptions, layout: Layout
    ) -> Scored:
        """The last chance to be offloaded, and then the one scoring of this request."""
        rows = len(table.values)
        self.reply_bytes = bytes_of_rows(predictor, rows, layout)
        if (options.explain or options.reasons) and not self.is_shadow:
            self.wanted = predictor.explainer.wanted(options.explain, options.reasons)
            self.reply_bytes += bytes_of_explanations(predictor, rows, layout, self.wanted)
            self._admit_explaining(predictor, rows)
        self._admit(predictor, rows)
        features, findings = predictor.encode(table)
        if findings:
            if options.strict:
                raise refuse(findings)
            self.reply_bytes += bytes_of_warnings(findings, layout)
            self._admit(predictor, rows)
            self.offload_if_over(sum(len(finding.rows) for finding in findings))
        return predictor.score(features, findings, options.threshold)

    def explain(self, predictor: Predictor, scored: Scored, table: Table) -> list[bytes] | None:
        """Each row's explanation and reasons as JSON. They vary, so they are counted as made."""
        if not any(self.wanted):
            return None
        guess = bytes_of_explanations(predictor, len(table), "predictions", self.wanted)
        size, explanations = self.reply_bytes - guess, []
        for explanation in predictor.explainer.as_json(scored, table, self.wanted):
            size += len(explanation)
            check_reply_size(size, self.settings)
            explanations.append(explanation)
        return explanations

    def _admit_explaining(self, predictor: Predictor, rows: int) -> None:
        check_reply_size(self.reply_bytes, self.settings)
        self.offload_if_over(len(self.body))
        if (pace := predictor.explaining_pace) is None:
            self.leave_loop()
            pace = predictor.prepare_to_explain()
        seconds = pace.first + (rows - 1) * pace.further
        if seconds > MOST_EXPLAINING_SECONDS:
            raise TooLarge(
                "too_much_to_explain",
                f"Explaining these {rows:,} rows would take about {seconds:,.0f} s, and a request "
                f"may take {MOST_EXPLAINING_SECONDS}. Send fewer rows at a time, or use /batches.",
            )
        contributions = rows * len(predictor.explainer.names) * predictor.outputs
        if seconds + contributions * SECONDS_PER_CONTRIBUTION > INLINE_SECONDS:
            self.leave_loop()

    def _admit(self, predictor: Predictor, rows: int) -> None:
        """Stop work that is too long for the event loop, or whose reply is too big to hold."""
        check_reply_size(self.reply_bytes, self.settings)
        if self.reply_bytes > INLINE_BYTES:
            self.leave_loop()
        if rows <= ALWAYS_INLINE_ROWS:
            return
        if self.place is Place.LOOP and rows * predictor.seconds_per_row > INLINE_SECONDS:
            raise NeedsOffload


class Answer(Struct):
    """All but the body and the headers is for the metrics and the monitor."""

    body: bytes
    headers: Headers
    rows_by_class: dict[int, int]
    unknown_cells: int
    seen: Seen

    @classmethod
    def of(cls, scored: Scored, seen: Seen, body: bytes, headers: Headers) -> "Answer":
        unknown = 0
        for finding in scored.findings:
            unknown += len(finding.rows) if finding.code == UNKNOWN_CATEGORY else 0
        if len(scored.decided) == 1:
            return cls(body, headers, {scored.decided.item(): 1}, unknown, seen)
        by_class = dict(enumerate(np.bincount(scored.decided).tolist()))
        return cls(body, headers, by_class, unknown, seen)


#: Answers a call in one protocol. It runs on the event loop, in a thread or in the scoring process.
Handler = Callable[[Predictor, Call], Answer]


def parse_json(content: bytes) -> Any:
    """Bare `NaN` and `Infinity` pass, since Python clients write them; cells are checked later."""
    try:
        return from_json(content, allow_inf_nan=True, cache_strings="keys")
    except ValueError as error:
        raise Malformed("malformed_json", f"The body is not valid JSON: {error}.") from None


def validate(schema: type[Schema], content: Any) -> Schema:
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        raise invalid_request(error.errors(include_url=False), content) from None
