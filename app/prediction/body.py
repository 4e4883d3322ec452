"""Reads a predict request: its query, and a body of JSON rows or a file."""

import json
import re
from itertools import islice
from typing import Any
from urllib.parse import parse_qs

from pydantic import TypeAdapter, ValidationError

from app.core.errors import Malformed
from app.prediction.schemas import PredictQuery, PredictRequest
from app.reading.files import read_table
from app.reading.formats.detection import is_plain_text
from app.reading.formats.records import is_from_pandas
from app.scoring.columns import columns_of_lists, columns_of_objects, optional_column
from app.scoring.fast_json.scanner import Scanned
from app.scoring.predictor import Predictor
from app.serving.call import INLINE_SECONDS, Call, NeedsOffload, Place, parse_json, validate
from app.serving.options import ScoringOptions
from models.core.errors import MAX_LISTED, OddsmithError
from models.data.table import Table

_NO_QUERY = PredictQuery.model_validate({})
_BOM = b"\xef\xbb\xbf"
_STARTS_AS_JSON = re.compile(rb"(?:%b)?\s*(?:\{|\[\s*[{\]])" % _BOM)
#: An envelope up to its rows. Options and one flat list, of the columns, may come before them.
_UP_TO_ROWS = re.compile(
    rb'\s*+\{(?:\s*+"(?:columns"\s*:\s*(\[[^\]]*+\])\s*|\w+"\s*:[\w\s.+-]++),){0,4}\s*"rows"\s*:\s*\['
)
_LONGEST_OPENING, _LONGEST_CLOSING = 2**18, 2**10
_COLUMNS = TypeAdapter(list[str])
_BARE_OPENINGS = (b'{"rows":[', b'{"rows": [')
#: What may follow the rows: a few options, none of which could be a second `rows` or `columns`.
_AFTER_ROWS = re.compile(rb'(?:\s*,\s*"(?!rows"|columns")\w+"\s*:[\w\s.+-]++){0,4}\s*\}\s*')


def read_query(text: bytes) -> PredictQuery:
    if not text:
        return _NO_QUERY
    given = parse_qs(text.decode("latin-1"))
    return validate(PredictQuery, {k: v if k == "missing" else v[-1] for k, v in given.items()})


def read_rows(
    predictor: Predictor, content: bytes, query: PredictQuery, call: Call
) -> tuple[Table, ScoringOptions]:
    """The rows, and the options that the body and the query give between them. Sets `call.ids`."""
    if query.missing or query.decimal:
        call.leave_loop()
        return _any(predictor, content, query, call)
    return _plain(predictor, content, query, call) or _any(predictor, content, query, call)


def _plain(
    predictor: Predictor, content: bytes, query: ScoringOptions, call: Call
) -> tuple[Table, ScoringOptions] | None:
    """The usual request, by way of the scanner. None leaves it to `_any`, errors included."""
    opening = predictor.cells.scanner and _UP_TO_ROWS.match(content, 0, _LONGEST_OPENING)
    if not opening:
        return None
    try:
        given = _COLUMNS.validate_json(opening[1]) if opening[1] else None
        scanned = predictor.cells.scan(content, opening.end(), given, call.id_column)
        if scanned is None or (rows := _scanned_rows(predictor, scanned, call)) is None:
            return None
        closing = content[scanned.end : scanned.end + _LONGEST_CLOSING]
        if closing == b"}" and opening[0] in _BARE_OPENINGS:
            return rows, query
        if len(closing) == _LONGEST_CLOSING or not _AFTER_ROWS.fullmatch(closing):
            return None
        request = _request(parse_json(opening[0] + b"]" + closing), query)
    except (OddsmithError, ValidationError):
        return None
    if request.columns != given:
        return None
    return rows, request


def _scanned_rows(predictor: Predictor, scanned: Scanned, call: Call) -> Table | None:
    unread = {}
    if scanned.unread:
        call.offload_if_over(sum(map(len, scanned.unread.values())))
        unread = {at: parse_json(cells) for at, cells in scanned.unread.items()}
        if predictor.cells.seconds_to_read(list(unread.values()), unread) > INLINE_SECONDS:
            call.leave_loop()
    call.ids = parse_json(scanned.ids) if scanned.ids else ()
    return predictor.cells.from_scanned(scanned.values, unread)


def _any(
    predictor: Predictor, content: bytes, query: PredictQuery, call: Call
) -> tuple[Table, ScoringOptions]:
    call.offload_if_over(len(content))
    envelope = _envelope(content, call.headers.get(b"content-type", b""))
    if envelope is None:
        return _file(predictor, content, query, call), query
    names, rows = predictor.cells.names, envelope.get("rows")
    is_bare = isinstance(rows, list) and len(envelope) == 1
    request = None if is_bare else _request(envelope, query)
    assert isinstance(rows, list)
    if request is None or request.columns is None:
        columns = columns_of_objects(names, rows)
    else:
        columns = columns_of_lists(names, request.columns, rows)
    if query.missing or query.decimal:  # Only the reader of files knows these.
        cells = {"columns": names, "rows": list(zip(*columns, strict=True))}
        content = json.dumps(cells, ensure_ascii=False, separators=(",", ":")).encode()
        table = _file(predictor, content, query.model_copy(update={"encoding": None}), call)
    else:
        table = call.read_columns(predictor, columns)
    if call.id_column:
        call.ids = optional_column(call.id_column, request.columns if request else None, rows)
    return table, request or query


def _envelope(content: bytes, content_type: bytes) -> dict[str, Any] | None:
    """The body as a JSON request, or None if it is a file. Few clients label theirs rightly."""
    if not _STARTS_AS_JSON.match(content):
        if not content.strip():
            raise Malformed("empty_body", 'The body is empty. Send {"rows": [...]} or a file.')
        return None
    content = content.removeprefix(_BOM)
    try:
        parsed = parse_json(content)
    except Malformed:
        if _starts_with_record(content):
            return None
        raise
    if isinstance(parsed, list):
        return {"rows": parsed}
    is_one_line_file = "rows" not in parsed and not content_type.startswith(b"application/json")
    return None if is_one_line_file or is_from_pandas(parsed) else parsed


def _starts_with_record(content: bytes) -> bool:
    """Whether this is JSON Lines, whose first line is a row and not a request."""
    try:
        record = parse_json(content.lstrip().partition(b"\n")[0].partition(b"\r")[0])
    except Malformed:
        return False
    return isinstance(record, dict) and not isinstance(record.get("rows"), list)


def _request(envelope: dict[str, Any], query: ScoringOptions) -> PredictRequest:
    """Check all but the cells. An option in the body wins over the same in the query."""
    fields = dict(islice(envelope.items(), MAX_LISTED))  # Any more would be faults too.
    inherited = {name: getattr(query, name) for name in ScoringOptions.model_fields}
    without_rows: dict[str, Any] = {"rows": []} if isinstance(envelope.get("rows"), list) else {}
    return validate(PredictRequest, inherited | fields | without_rows)


def _file(predictor: Predictor, content: bytes, query: PredictQuery, call: Call) -> Table:
    call.leave_loop()
    if call.place is not Place.PROCESS and not is_plain_text(content):
        raise NeedsOffload  # A damaged binary file can abort its reader.
    kinds, reading = predictor.cells.kinds, predictor.version.reading
    table = read_table(content, kinds, reading, call.settings, query, call.id_column)
    call.ids = table.ids
    return table
