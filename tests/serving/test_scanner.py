"""Whenever the scanner gives an answer, it is the one that a full JSON parser leads to."""

import json
import random
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.core.errors import Malformed
from app.scoring.cells import CellReader
from app.scoring.columns import columns_of_lists, columns_of_objects, optional_column
from app.scoring.fast_json.scanner import ListScanner, RowScanner
from app.serving.call import parse_json
from models.data.encoder import Encoder, Input

LEVELS = ("1", "10", "2.5", "No", "Not known at all", 'a"b', "true", "é")
NAMES = ("x", "xx", "a rather long näme")
INPUTS = [
    *(Input(name, "number", True) for name in NAMES),
    Input("c", "category", True, LEVELS),
    Input("id", "category", True, ("1", "(other)"), pooled=("a", "true")),
    Input("note", "text", True, ("a", "b", "é")),
    Input("day", "date", True),
]
DAYS = (None, "NA", "2024-02-29", "1969-07-20T20:17:40Z", "25/12/2024", 20240131)
ENCODER = Encoder(tuple(INPUTS))
CELLS = CellReader(ENCODER, {})
ONE_NUMBER = RowScanner({b'"x"': 0}, [{}])

numbers = (
    st.none() | st.integers(-(10**15), 10**15) | st.floats(-1e9, 1e9).map(lambda x: round(x, 9))
)
plain_rows = st.fixed_dictionaries(
    {
        **dict.fromkeys(NAMES, numbers),
        "c": st.sampled_from([*LEVELS, None, 1, 10.0, True]),
        "id": st.sampled_from([None, 1, "A", "a", True, "new"]),
        "note": st.none() | st.text('ab é"\\]}\n'),
        "day": st.sampled_from(DAYS),
    },
    optional={"other": numbers | st.booleans() | st.text("abc ,}")},
).flatmap(lambda row: st.permutations(list(row.items())).map(dict))
plain_bodies = st.builds(
    lambda rows, indent, escaped: json.dumps(rows, indent=indent, ensure_ascii=escaped).encode(),
    st.lists(plain_rows, min_size=1, max_size=4),
    st.sampled_from([None, 1, "\t"]),
    st.booleans(),
)


def scan(body, given=None):
    """The table and its end, as a request reads them."""
    if not (scanned := CELLS.scan(body, 1, given)):
        return None
    try:
        unread = {at: parse_json(cells) for at, cells in scanned.unread.items()}
    except Malformed:
        return None
    rows = CELLS.from_scanned(scanned.values, unread)
    return rows and (rows, scanned.end)


def assert_same_as_parsed(body, scanned, given=None):
    rows, end = scanned
    parsed = parse_json(body[:end])
    if given:
        columns = columns_of_lists(CELLS.names, given, parsed)
    else:
        columns = columns_of_objects(CELLS.names, parsed)
    expected = ENCODER.encode(CELLS.from_columns(columns))
    features = ENCODER.encode(rows)
    np.testing.assert_array_equal(features.values, expected.values)
    assert not (features.words.matrix() != expected.words.matrix()).nnz


@given(plain_bodies)
def test_plain_rows_are_taken(body):
    assert_same_as_parsed(body, scan(body))


def damaged_copies(body, seed):
    draw = random.Random(seed)
    for _ in range(300):
        at = draw.randrange(1, len(body))
        patch = bytes(draw.choices(b'{}[]",:\\.-+eE019 \n\0ntx\xff', k=draw.randrange(3)))
        yield body[:at] + patch + body[at + draw.choice([0, 1, 2, len(body)]) :]


@settings(max_examples=30)
@given(plain_bodies, st.integers())
def test_damaged_rows_are_never_misread(body, seed):
    twice = body[:-1] + b"," + body[1:]  # Rows that repeat their names are read another way.
    for damaged in damaged_copies(twice, seed):
        if scanned := scan(damaged):
            assert_same_as_parsed(damaged, scanned)


@settings(max_examples=30)
@given(st.lists(plain_rows, min_size=1, max_size=4), st.sampled_from([None, 1]), st.integers())
def test_rows_as_lists_are_taken_and_never_misread(rows, indent, seed):
    names = list(rows[0])
    body = json.dumps([[row.get(name) for name in names] for row in rows], indent=indent).encode()
    assert_same_as_parsed(body, scan(body, names), names)
    for damaged in damaged_copies(body, seed):
        if scanned := scan(damaged, names):
            assert_same_as_parsed(damaged, scanned, names)


@settings(max_examples=50)
@given(st.lists(plain_rows, min_size=1, max_size=4), st.sampled_from([None, 1]), st.booleans())
def test_ids_are_found_in_a_column_that_is_used_or_not(rows, indent, as_lists):
    names = list(rows[0]) if as_lists else None
    sent = [[row.get(name) for name in names] for row in rows] if names else rows
    body = json.dumps(sent, indent=indent).encode()
    for name in ("other", "x", "c", "id", "note", "XX"):
        ids = CELLS.scan(body, 1, names, name).ids
        if names and name.lower() not in names:
            assert ids is None
        else:
            assert parse_json(ids) == [row.get(name.lower()) for row in rows]


def test_an_id_that_may_be_spelt_another_way_is_left_to_the_parser():
    rows = [dict.fromkeys(CELLS.names) | {name: 7} for name in ("loan", "LOAN", "loans")]
    assert CELLS.scan(json.dumps(rows).encode(), 1, None, "loan") is None
    assert optional_column("loan", None, rows) == [7, 7, None]


def test_a_row_may_have_any_number_of_unused_cells():
    unused = {f"unused {n}": n for n in range(200)}
    rows = [{**unused, "x": n, "xx": 2, **dict.fromkeys(CELLS.names[2:])} for n in range(3)]
    body = json.dumps(rows).encode()
    assert_same_as_parsed(body, scan(body))


def scan_number(text):
    scanned = ONE_NUMBER.scan(b'{"x":%b}]' % text.encode(), 0)
    return scanned and scanned.values[0, 0]


def test_numbers_are_rounded_exactly_as_python_rounds_them():
    draw = np.random.default_rng(0)
    values = (draw.normal(size=10_000) * 10.0 ** draw.integers(-70, 70, 10_000)).tolist()
    near_ties = [(Decimal(x) + Decimal(np.nextafter(x, 0))) / 2 for x in values]
    texts = [*map(repr, values), *(f"{x:.5E}" for x in values), *(f"{x:.17e}" for x in near_ties)]
    taken = {text: value for text in texts if (value := scan_number(text)) is not None}
    assert len(taken) > 0.98 * len(texts)
    assert all(value == float(text) for text, value in taken.items())


@pytest.mark.parametrize(
    "text", ["01", "1.", ".5", "+1", "-", "1e", "1e+", "0x1", "1e999", "9" * 19, str(2**53 + 1)]
)
def test_invalid_and_delicate_numbers_are_left_to_the_parser(text):
    assert scan_number(text) is None


def test_a_list_of_numbers_is_read_as_parsed_or_not_at_all():
    draw, taken = random.Random(0), 0
    for _ in range(5000):
        body = bytearray(b"[1.5, -20,3e-2 ,\n0.00000012345678901234567]")
        at = draw.randrange(1, len(body))
        body[at : at + draw.randrange(3)] = draw.choices(b'[]",.-+e019 n', k=draw.randrange(3))
        if scanned := ListScanner(bytes(body)).scan(1):
            assert scanned[0].tolist() == json.loads(body[: scanned[1]])
            taken += 1
    assert taken > 1000
