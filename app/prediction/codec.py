"""The predict routes' own protocol: JSON rows or a file in, labelled predictions out."""

import re
from dataclasses import replace
from itertools import islice
from typing import Any
from urllib.parse import parse_qs

from pydantic import TypeAdapter, ValidationError

from app.core.errors import Malformed
from app.prediction.schemas import FILE_TYPES, PredictQuery, PredictRequest
from app.reading.files import read_table
from app.reading.formats.detection import is_plain_text
from app.scoring.cells import EncodedRows
from app.scoring.columns import columns_of_lists, columns_of_objects
from app.scoring.file_formats import Format
from app.scoring.frames import result_frame, write_frame
from app.scoring.predictor import Predictor
from app.scoring.records import Scored
from app.serving.call import JSON, Answer, Call, NeedsOffload, Place, parse_json, validate
from app.serving.options import ScoringOptions
from models.core.errors import MAX_LISTED, BadInput, OddsmithError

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


def predict(predictor: Predictor, call: Call) -> Answer:
    query = _query(call.query) if call.query else _NO_QUERY
    if query.format:
        call.leave_loop()
    content = call.content()
    rows, options = _plain(predictor, content, query) or _any(predictor, content, query, call)
    if options.explain or query.format:
        call.hold_gil_for(len(content))
    call.admit(predictor, len(rows.features), options.explain)
    scored = predictor.score(rows, options.threshold, options.strict)
    if scored.findings:
        call.hold_gil_for(sum(len(finding.rows) for finding in scored.findings))
    if query.format:
        return _as_file(predictor, scored, query.format, options)
    explanations = predictor.explain(rows, scored) if options.explain else None
    return Answer.of(scored, predictor.writer.write(scored, explanations, rows.notices), [JSON])


def _query(text: bytes) -> PredictQuery:
    given = parse_qs(text.decode("latin-1"))
    return validate(PredictQuery, {k: v if k == "missing" else v[-1] for k, v in given.items()})


def _plain(
    predictor: Predictor, content: bytes, query: ScoringOptions
) -> tuple[EncodedRows, ScoringOptions] | None:
    """The usual request, by way of the scanner. None leaves it to `_any`, errors included."""
    opening = predictor.cells.scanner and _UP_TO_ROWS.match(content, 0, _LONGEST_OPENING)
    if not opening:
        return None
    try:
        given = _COLUMNS.validate_json(opening[1]) if opening[1] else None
        scanned = predictor.cells.from_plain_json(content, opening.end(), given)
        if scanned is None:
            return None
        rows, end = scanned
        closing = content[end : end + _LONGEST_CLOSING]
        if closing == b"}" and opening[0] in _BARE_OPENINGS:
            return rows, query
        if len(closing) == _LONGEST_CLOSING or not _AFTER_ROWS.fullmatch(closing):
            return None
        request = _request(parse_json(opening[0] + b"]" + closing), query)
    except (OddsmithError, ValidationError):
        return None
    return (rows, request) if request.columns == given else None


def _any(
    predictor: Predictor, content: bytes, query: PredictQuery, call: Call
) -> tuple[EncodedRows, ScoringOptions]:
    call.hold_gil_for(len(content))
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
    return call.encode(predictor, columns, len(rows)), request or query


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
    return None if is_one_line_file else parsed


def _starts_with_record(content: bytes) -> bool:
    """Whether this is JSON Lines, whose first line is a row and not a request."""
    try:
        record = parse_json(content.lstrip().partition(b"\n")[0])
    except Malformed:
        return False
    return isinstance(record, dict) and not isinstance(record.get("rows"), list)


def _request(envelope: dict[str, Any], query: ScoringOptions) -> PredictRequest:
    """Check all but the cells. An option in the body wins over the same in the query."""
    fields = dict(islice(envelope.items(), MAX_LISTED))  # Any more would be faults too.
    inherited = {name: getattr(query, name) for name in ScoringOptions.model_fields}
    without_rows: dict[str, Any] = {"rows": []} if isinstance(envelope.get("rows"), list) else {}
    return validate(PredictRequest, inherited | fields | without_rows)


def _file(predictor: Predictor, content: bytes, query: PredictQuery, call: Call) -> EncodedRows:
    call.leave_loop()
    if call.place is not Place.HELPER and not is_plain_text(content):
        raise NeedsOffload  # A damaged binary file can abort its reader.
    reading = predictor.version.reading
    table = read_table(content, predictor.cells.kinds, reading, call.settings, query)
    return replace(predictor.cells.from_table(table), notices=table.notices)


def _as_file(
    predictor: Predictor, scored: Scored, format: Format, options: ScoringOptions
) -> Answer:
    if options.explain:
        raise BadInput("invalid_request", "A file holds no explanations. Leave `format` out.")
    content = write_frame(result_frame(predictor.model, scored), format)
    headers = [
        (b"content-type", FILE_TYPES[format].encode()),
        (b"oddsmith-version", b"%d" % predictor.version.number),
    ]
    return Answer.of(scored, content, headers)
