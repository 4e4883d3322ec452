"""Files as other programs hand them out: with no header, zipped, typed or damaged."""

import io
import json
import zipfile
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.reading.test_files import CSV, FRAME, ROWS, column, read, refusal, workbook, written

WORDS = ["call", "me", "about", "the", "free", "prize", "at", "lunch", "today"]
MESSAGES = [" ".join(np.random.default_rng(n).choice(WORDS, 7)) for n in range(40)]
LABELS = ["ham" if n % 3 else "spam" for n in range(40)]


def archive(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, member in members.items():
            zipped.writestr(name, member)
    return content.getvalue()


@pytest.mark.parametrize("spilt", [[1], [25], [25, 30, 38], range(20, 40)])
def test_a_row_that_spills_into_unnamed_columns_is_no_header(api, spilt):
    rests = [",so,it,goes" if n in spilt else ",,," for n in range(40)]
    lines = [f"{a},{b}{c}" for a, b, c in zip(LABELS, MESSAGES, rests, strict=True)]
    dataset = read(api, "\n".join(["label,message,,,", *lines]))
    assert [row["message"] for row in dataset["cells"]] == MESSAGES


@pytest.mark.parametrize(
    "rows",
    [
        list(zip(LABELS, MESSAGES, strict=True)),
        [(30 + n % 9, 60 + n % 5, n % 4, 1 + n % 2) for n in range(40)],
        [(5.1, 3.5, "a"), (4.9, 3.0, "b")],
        [("treated", "stroke")] * 9 + [("control", "none")] * 9,
        [("yes", "no"), ("no", "no"), ("no", "yes")] * 9,
        [("oak", "tall"), ("elm", "low"), ("elm", "low"), ("oak", "tall")] * 5,
        [(53, 3, 2, 9), *[(66 + n % 5, 0, 0, 0) for n in range(9)]],
    ],
)
def test_a_first_row_like_the_rest_is_data(api, rows):
    text = "".join("\t".join(map(str, row)) + "\n" for row in rows)
    for content in (text, workbook(data=rows)):
        dataset = read(api, content)
        assert [tuple(row.values()) for row in dataset["cells"]] == rows
        assert list(dataset["types"])[:2] == ["column_1", "column_2"]
        assert dataset["codes"] == ["header_looks_like_data"]


def test_a_few_rows_of_words_that_show_nothing_leave_the_header_in_doubt(api):
    text = "fig,one\npear,two\nplum,six\nlime,ten\ndate,four\nkiwi,five\n"
    assert read(api, text)["codes"] == ["header_looks_like_data"]


def test_numbers_with_gaps_are_no_title(api):
    assert read(api, ",,,3.9,2.2\n,,,1.5,2\n" + "1.5,3,2,4,2.5\n2,1,2,3,2\n" * 9)["rows"] == 20


def test_the_header_parameter_settles_it(api):
    assert read(api, "a,b\nc,d\n", header="false")["cells"][0] == {"column_1": "a", "column_2": "b"}
    assert read(api, "1,4\n2,3\n", header="true")["cells"] == [{"1": 2, "4": 3}]
    assert "header=false" in refusal(api, "a,a\nb,c\n")["detail"]


@pytest.mark.parametrize("header", ["0,1,2", "2019,2020,2021", "400,402,404"])
def test_numbers_that_name_columns_are_a_header(api, header):
    dataset = read(api, f"{header}\n1,0,2\n2,1,1\n0,2,1\n1,1,0\n")
    assert list(dataset["types"]) == header.split(",")


ARFF = """% A comment
@RELATION picnic
@attribute 'wind speed' REAL
@attribute grade {1, 2, 'very, good'}
@attribute note string
@data
3.5,2,'it\\'s fine'
?, 'very, good', ?  % A remark
{2 none}
"""


def test_arff_keeps_its_declared_types(api):
    dataset = read(api, ARFF)
    assert dataset["types"] == {"wind speed": "number", "grade": "category", "note": "category"}
    cells = [list(row.values()) for row in dataset["cells"]]
    assert cells == [[3.5, "2", "it's fine"], [None, "very, good", None], [0, "1", "none"]]
    assert "Line 10" in refusal(api, ARFF + "1,2\n")["detail"]


@pytest.mark.parametrize(
    "members",
    [
        {"data/pay.csv": CSV, "README.txt": "Read me", "__MACOSX/data/._pay.csv": b"\0\5"},
        {"pay.data": CSV, "pay.names": "About", "Index": "Index"},
        {"pay.parquet": written(FRAME.write_parquet)},
    ],
)
def test_a_zip_gives_its_one_table(api, members):
    assert read(api, archive(members))["cells"] == ROWS


def test_a_zip_of_several_tables_needs_the_member_parameter(api):
    content = archive({"train.csv": CSV, "test.csv": "a\n1\n"})
    problem = refusal(api, content)
    assert problem["code"] == "several_files"
    assert "'train.csv', 'test.csv'" in problem["detail"]
    assert read(api, content, member="train.csv")["cells"] == ROWS


def test_a_member_is_found_by_its_path_before_its_name(api):
    content = archive({"old/pay.csv": "a\n1\n", "pay.csv": CSV, "new/more.csv": CSV})
    assert read(api, content, member="pay.csv")["cells"] == ROWS
    assert read(api, content, member="more.csv")["cells"] == ROWS


def test_a_zip_that_lost_bytes_from_its_middle_is_refused(api):
    content = archive({"pay.csv": CSV})
    assert refusal(api, content[:40] + content[50:])["code"] == "unreadable_file"


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"$FL2@(#) IBM SPSS STATISTICS" + bytes(200), "SPSS"),
        *[
            (written(lambda f, v=v: pd.DataFrame({"a": [1]}).to_stata(f, version=v)), "Stata")
            for v in (114, 118)
        ],
        (bytes(12) + b"\xc2\xea\x81\x60" + bytes(200), "SAS"),
        (b"HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!" + b"0" * 30, "SAS"),
    ],
    ids=["sav", "dta 114", "dta 118", "sas7bdat", "xpt"],
)
def test_a_statistics_packages_file_is_refused_by_name(api, content, name):
    problem = refusal(api, content)
    assert problem["code"] == "unsupported_format"
    assert name in problem["detail"]


def test_a_damaged_parquet_file_is_never_stored_short(api):
    frame = pl.DataFrame({"x": np.arange(6000) % 5})
    content = written(lambda f: frame.write_parquet(f, compression="lz4", row_group_size=1000))
    statuses = set()
    for at in range(200, 420, 5):
        damaged = content[:at] + bytes([content[at] ^ 16]) + content[at + 1 :]
        reply = api.post("/datasets", content=damaged)
        statuses.add(reply.status_code)
        assert reply.status_code == 422 or reply.json()["rows"] == 6000
    assert 422 in statuses


def test_a_zone_may_be_an_offset(api):
    moments = pl.Series([datetime(2024, 1, 31, 20, tzinfo=UTC)]).dt.convert_time_zone("Turkey")
    content = written(pl.DataFrame({"x": moments}).write_ipc).replace(b"Turkey", b"+05:30")
    dataset = read(api, content)
    assert dataset["types"] == {"x": "date"}
    assert datetime.fromisoformat(dataset["cells"][0]["x"]) == moments[0]


def periods(frequency):
    dtype = pl.Extension("pandas.period", pl.Int64, json.dumps({"freq": frequency}))
    return written(pl.DataFrame({"x": pl.Series([578]).ext.to(dtype)}).write_parquet)


def test_a_pandas_period_is_read_or_named(api):
    assert read(api, periods("M"))["cells"] == [{"x": str(pd.Period(ordinal=578, freq="M"))}]
    assert "'x' holds Period[W-SUN]" in refusal(api, periods("W-SUN"))["detail"]


def test_a_declared_category_of_digits_is_a_category(api):
    frame = pl.DataFrame({"^x$": pl.Series(["12", "40"], dtype=pl.Categorical)})
    assert read(api, written(frame.write_parquet))["types"] == {"^x$": "category"}


@pytest.mark.parametrize("form", ["[{}, {}]", "{}\n{}\n"])
def test_a_bare_nan_is_missing(api, form):
    content = form.format('{"x": NaN, "y": "a \\" NaN"}', '{"x": -1, "y": NaN}')
    assert read(api, content)["cells"] == [{"x": None, "y": 'a " NaN'}, {"x": -1, "y": None}]


@pytest.mark.parametrize("orient", ["split", "table"])
def test_json_from_pandas(api, orient):
    assert read(api, pd.DataFrame(ROWS).to_json(orient=orient, index=False))["cells"] == ROWS


def test_a_masked_postcode_has_no_unit(api):
    found = column(api, [f"{100 + n % 30}xx" for n in range(90)])
    assert (found["type"], found["codes"]) == ("category", [])


def test_measurements_in_one_unit_are_numbers(api):
    assert column(api, [f"{n}.5 kg" for n in range(30)])["cells"] == [n + 0.5 for n in range(30)]


def test_a_word_in_several_cases_is_one_level_but_codes_are_not(api):
    assert column(api, ["Male", "male", "MALE", "Male"])["cells"] == ["Male"] * 4
    assert column(api, ["AA", "Aa", "aa"])["distinct"] == 3


def test_a_point_that_could_reorder_numbers_is_refused(api):
    assert refusal(api, "x;y\n1.234;a\n987;b\n")["code"] == "ambiguous_number"
