"""Awkward files, each uploaded to a real server."""

import gzip
import io
import json
import zipfile
from datetime import date

import polars as pl
import pytest
import xlsxwriter

from app.core.settings import Settings
from app.reading.files import read_table
from tests.support.server import checked

HEADER = ["city", "amount", "zip", "paid"]
CELLS = [
    ["Zürich", 1234.5, "02139", True],
    ["São Paulo, SP", -3.75, "10001", False],
    ["Besançon", None, "00501", True],
]
ROWS = [
    {"city": "Zürich", "amount": 1234.5, "zip": "02139", "paid": "true"},
    {"city": "São Paulo, SP", "amount": -3.75, "zip": "10001", "paid": "false"},
    {"city": "Besançon", "amount": None, "zip": "00501", "paid": "true"},
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in CELLS]
FRAME = pl.DataFrame(RECORDS)
CSV = FRAME.write_csv()


def workbook(offset=(0, 0), **sheets):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        dates = book.add_format({"num_format": "yyyy-mm-dd"})
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for line, row in enumerate(rows, offset[0]):
                for column, cell in enumerate(row, offset[1]):
                    sheet.write(line, column, cell, dates if isinstance(cell, date) else None)
    return content.getvalue()


def written(write):
    write(content := io.BytesIO())
    return content.getvalue()


def read(api, content, **parameters):
    dataset = checked(api.post("/datasets", content=content, params=parameters))
    dataset["cells"] = api.read(f"/datasets/{dataset['id']}/rows")["rows"]
    dataset["codes"] = [warning["code"] for warning in dataset["warnings"]]
    dataset["types"] = {column["name"]: column["type"] for column in dataset["columns"]}
    return dataset


def column(api, cells, **parameters):
    """The column `x` of a semicolon file."""
    dataset = read(api, "x;y\n" + "".join(f"{cell};a\n" for cell in cells), **parameters)
    return dataset | dataset["columns"][0] | {"cells": [row["x"] for row in dataset["cells"]]}


def refusal(api, content, **parameters):
    response = api.post("/datasets", content=content, params=parameters)
    assert response.is_client_error, response.text
    return response.json()


SAME_TABLE = {
    "commas": CSV,
    "semicolons": FRAME.write_csv(separator=";"),
    "tabs": FRAME.write_csv(separator="\t"),
    "pipes": FRAME.write_csv(separator="|"),
    "spaces": FRAME.write_csv(separator=" ", null_value='""'),
    "space after each comma": CSV.replace(",", ", ").replace(",  SP", ", SP"),
    "all quoted": FRAME.write_csv(quote_style="always"),
    "decimal commas": FRAME.write_csv(separator=";", decimal_comma=True),
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "mixed line ends": CSV.replace("\n", "\r\n", 1).replace("e\n", "e\r", 1),
    "no last line end": CSV.strip(),
    "bom": CSV.encode("utf-8-sig"),
    "utf-16": CSV.encode("utf-16"),
    "windows-1252": CSV.encode("cp1252"),
    "separate accents": CSV.replace("ü", "u\N{COMBINING DIAERESIS}"),
    "capital booleans": CSV.replace("true", "TRUE").replace("false", "False"),
    "gzip": gzip.compress(CSV.encode()),
    "title": "Payments in March\n\n" + CSV,
    "spaces under a title": "Paid in March\n" + FRAME.write_csv(separator=" ", null_value='""'),
    "padded quotes": FRAME.write_csv(quote_style="always").replace('","', '" , "'),
    "padded title": "Payments,,,\n,,,\n" + CSV,
    "title with commas": "Payments, by city, March, 2024\n" + CSV,
    "wide title above a gap": "Payments,North,March,2024\n,,,\n" + CSV,
    "wide labelled title": "Bank:,North,Month:,March\n" + CSV,
    "group names": "Who,,What,\n" + CSV,
    "comments": "# Exported: 2024-12-07\n# Source: bank, north\n" + CSV,
    "sep line": "sep=;\n" + FRAME.write_csv(separator=";"),
    "empty rows": CSV.replace("\n", "\n\n  \n,,,\n"),
    "empty columns": "".join(f",{line},\n" for line in CSV.splitlines()),
    "separator after rows only": CSV.replace("e\n", "e,\n"),
    "totals": CSV.replace("-3.75", "-3.750") + "Total,2000,,\n",
    "totals after negatives": CSV + "Total,1230.75,,\n",
    "json list": json.dumps(RECORDS, indent=2),
    "json rows": json.dumps({"rows": RECORDS}),
    "json columns": json.dumps({"columns": HEADER, "rows": CELLS}),
    "json lines": FRAME.write_ndjson(),
    "json utf-16": json.dumps(RECORDS, ensure_ascii=False).encode("utf-16"),
    "parquet": written(FRAME.write_parquet),
    "parquet gzip": gzip.compress(written(FRAME.write_parquet)),
    "arrow": written(FRAME.write_ipc),
    "arrow stream": written(FRAME.write_ipc_stream),
    "workbook": workbook(data=[HEADER, *CELLS]),
    "workbook with a title": workbook((2, 1), data=[["Payments"], [], HEADER, [], *CELLS]),
    "workbook with notes": workbook(notes=[["Read"], ["me"]], blank=[], data=[HEADER, *CELLS]),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_gives_the_same_table(api, form):
    dataset = read(api, SAME_TABLE[form])
    assert dataset["cells"] == ROWS
    assert list(dataset["types"].values()) == ["category", "number", "category", "category"]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", "12"], [1234.5, 12]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1 234,5", "1\N{NO-BREAK SPACE}000"], [1234.5, 1000]),
        (["1'234.5", "7"], [1234.5, 7]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["12,34,567", "5"], [1234567, 5]),
        (["12.3%", "7 %", "0"], [0.123, 0.07, 0]),
        (["$1,200.00", "-$5", "($7.50)"], [1200, -5, -7.5]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["\N{MINUS SIGN}4", "5-", "+6", "1E3"], [-4, -5, 6, 1000]),
        (["\uff11\uff12", "3"], [12, 3]),
        (["1.234", "2.5"], [1.234, 2.5]),
    ],
)
def test_numbers_as_people_write_them(api, cells, numbers):
    assert column(api, cells)["cells"] == numbers


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "12"],
        ["1234567890123456789", "1234567890123456788"],
        ["$5", "€5", "£5"],
        ["1,2,3", "4,5,6"],
        ["192.168.100.200", "10.0.0.1"],
        ["0", "1", "2", "3+", "3+"],
        ["5²", "6²"],
    ],
)
def test_what_is_not_a_number_is_kept_as_typed(api, cells):
    found = column(api, cells)
    assert (found["type"], found["cells"], found.get("stray")) == ("category", cells, None)


def test_a_doubtful_comma_needs_the_decimal_parameter_or_another_column(api):
    problem = refusal(api, "x;y\n1,234;a\n5,678;b\n")
    assert problem["code"] == "ambiguous_number"
    assert "`decimal`" in problem["detail"]
    assert column(api, ["1,234"], decimal=",")["cells"] == [1.234]
    assert column(api, ["1,234"], decimal=".")["cells"] == [1234]
    assert read(api, "x;y\n1,234;0,5\n")["cells"] == [{"x": 1.234, "y": 0.5}]
    assert read(api, "x;y\n1.234;0,5\n")["cells"] == [{"x": 1234, "y": 0.5}]
    assert read(api, "x;y\n1,234;0.5\n")["cells"] == [{"x": 1234, "y": 0.5}]
    assert column(api, ["1.234"])["codes"] == ["decimal_guessed"]


def test_measurements_settle_a_doubtful_comma(api):
    lines = "".join(f'{n + 0.25},"1,{n:03}"\n' for n in range(600))
    assert read(api, "a,b\n" + lines)["cells"][7] == {"a": 7.25, "b": 1007}


def test_a_typed_number_is_never_taken_for_thousands(api):
    content = workbook(data=[["x", "y"], [1.234, "0,5"], ["NA", "1,5"]])
    assert [row["x"] for row in read(api, content)["cells"]] == [1.234, None]


@pytest.mark.parametrize("mark", ["NA", "N/A", "NaN", "null", "?", ".", "#DIV/0!"])
def test_a_mark_among_numbers_is_missing_in_every_column(api, mark):
    dataset = read(api, f"x,y\n1,{mark}\n{mark},b\n")
    assert dataset["cells"] == [{"x": 1, "y": None}, {"x": None, "y": "b"}]
    assert [column["missing"] for column in dataset["columns"]] == [1, 1]


def test_marks_are_otherwise_categories_unless_named(api):
    content = "x,y\n1,NA\n-999.0,None\n"
    assert [row["y"] for row in read(api, content)["cells"]] == ["NA", "None"]
    named = read(api, content, missing="NA,-999")
    assert named["cells"] == [{"x": 1, "y": None}, {"x": None, "y": "None"}]
    assert column(api, ["1", "NA"], missing="")["cells"] == ["1", "NA"]


@pytest.mark.parametrize(
    ("cells", "code"),
    [
        (["1", "2", "3", "about 4"], "stray_value"),
        (["1", "2", "3", "inf"], "stray_value"),
        (["1%", "2%", "3%", "4"], "stray_value"),
        ([*range(30), *["-"] * 70], "stray_value"),
        ([f"{n}{'.,'[n % 2]}5" for n in range(60)], "partly_numbers"),
        (["1 kg", "2 kg", "3 kg"], "units_in_cells"),
        (["Yes", "yes", "No"], "similar_levels"),
        (["a", "?"], "mark_kept"),
        (["", ""], "empty_column"),
        (["01/02/2024", "03/04/2024"], "ambiguous_dates"),
    ],
)
def test_what_looks_wrong_gets_a_warning(api, cells, code):
    assert column(api, cells)["codes"] == [code]


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-01"],
        ["31/01/2024", "1/2/2024"],
        ["1/31/24", "2/1/24"],
        ["31.01.2024", "01.02.2024"],
        ["31 Jan 2024", "1 Feb 2024"],
        ["January 31, 2024", "February 1, 2024"],
        ["2024-01-31T23:00:00+05:30", "2024-01-31 18:00:00Z"],
        ["1/31/2024 12:05 AM", "1/31/2024 1:05 AM"],
        ["1/31/2024 11:00 AM", "1/31/2024 1:00 PM"],
    ],
)
def test_dates_are_typed_and_ordered(api, cells):
    found = column(api, cells[::-1])
    assert [found["type"], found["min"], found["max"]] == ["date", *cells]


def test_typed_dates_and_narrow_floats_read_as_they_look(api):
    frame = pl.DataFrame({"^d.*$": [date(2024, 1, 31)], "*": pl.Series([0.1], dtype=pl.Float32)})
    for content in (written(frame.write_parquet), workbook(a=[frame.columns, [frame[0, 0], 0.1]])):
        dataset = read(api, content)
        assert dataset["cells"] == [{"^d.*$": "2024-01-31", "*": 0.1}]
        assert dataset["types"] == {"^d.*$": "date", "*": "number"}


@pytest.mark.parametrize(
    "content", [",x\n0,5\n1,6\n2,6\n", '"","x"\n"1",5\n"2",6\n"3",6\n', "id,x\n7,5\n9,6\n8,6\n"]
)
def test_an_index_is_kept_as_an_identifier(api, content):
    assert [column["identifier"] for column in read(api, content)["columns"]] == [True, False]


def test_serial_numbers_are_identifiers_but_years_amounts_and_counts_are_not(api):
    rows = [f"{10001 + n * 4 // 3},{n * 37},{1950 + n},{9000 + n * 37},{n % 40}" for n in range(60)]
    columns = read(api, "\n".join(["strike,Report No,year,price,cell number", *rows]))["columns"]
    assert [column["name"] for column in columns if column["identifier"]] == ["strike", "Report No"]


@pytest.mark.parametrize("delimiter", " ,")
def test_row_names_from_r_are_an_identifier(api, delimiter):
    dataset = read(api, '"x" "y"\n"1" 5 "a"\n"2" 6 "b"\n"3" 6 "a"\n'.replace(" ", delimiter))
    assert dataset["cells"][0] == {"column_1": 1, "x": 5, "y": "a"}
    assert dataset["columns"][0]["identifier"]


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        ("x\nhello there\nsee you\n", ["hello there", "see you"]),
        ("x\nwell, hello\nfine\nno, thanks\n", ["well, hello", "fine", "no, thanks"]),
        ('x\n"well, hello"\nfine\n', ["well, hello", "fine"]),
        ("x\ncall 555 now\nwin 100 cash\n", ["call 555 now", "win 100 cash"]),
        ("x\n1,5\n2,5\n", [1.5, 2.5]),
        ('x,y\n5" nail,1\n6" nail,2\n', ['5" nail', '6" nail']),
        ('x,y\n"two\r\nlines",1\n"say ""hi""",2\n', ["two\nlines", 'say "hi"']),
        ('x\ty\n"Hi" he said\t1\nok\t2\n', ['"Hi" he said', "ok"]),
        ('x\ty\n"Hi\t1\nok\t2\n"Bye\t3\n', ['"Hi', "ok", '"Bye']),
        ("x,y\nx^2,1\nb,2\n", ["x^2", "b"]),
    ],
)
def test_cells_are_split_only_at_the_delimiter(api, content, cells):
    assert [row["x"] for row in read(api, content)["cells"]] == cells


def test_padding_is_no_part_of_a_level(api):
    assert column(api, ["a\0", " a ", "a"], encoding="utf-8")["distinct"] == 1


@pytest.mark.parametrize("sentence", ["please call me back at {}", "请尽快给我回电话{}"])
def test_sentences_are_text(api, sentence):
    assert column(api, [sentence.format(n) for n in range(30)])["type"] == "text"


def test_rows_that_leave_out_their_last_cells_are_read_with_a_warning(api):
    dataset = read(api, "a,b,c\n1,2\n3,4,5\n")
    assert dataset["cells"][0] == {"a": 1, "b": 2, "c": None}
    assert "line 2" in dataset["warnings"][0]["message"]


def test_a_file_with_no_header_gets_a_warning(api):
    assert read(api, "5.1,3.5,a\n4.9,3.0,b\n")["codes"] == ["header_looks_like_data"]


SENTENCES = [f"the parcel came {days} days late" for days in range(30)]


@pytest.mark.parametrize(
    ("lines", "rows", "codes"),
    [
        (SENTENCES, 30, ["header_looks_like_data"]),
        ([f"topic{n}\t{text}" for n, text in enumerate(SENTENCES)], 30, ["header_looks_like_data"]),
        (
            ["rare\tit never came at all", *(f"late\t{text}" for text in SENTENCES)],
            30,
            ["header_looks_like_data"],
        ),
        ([f"name{n},town{n}" for n in range(30)], 29, ["header_looks_like_data"]),
        (["What did you think of it?", *SENTENCES], 30, []),
        (["topic\treview text", *(f"late\t{text}" for text in SENTENCES)], 30, []),
    ],
)
def test_a_file_of_words_loses_no_line_unwarned(api, lines, rows, codes):
    dataset = read(api, "\n".join(lines) + "\n")
    assert (dataset["rows"], dataset["codes"]) == (rows, codes)


def test_a_last_row_that_only_says_total_is_data(api):
    assert read(api, "brand,litres\nShell,50\nAral,45\nTotal,40\n")["rows"] == 3


def test_several_sheets_need_the_sheet_parameter(api):
    content = workbook(north=[["a", "b"], [1, 2]], south=[["a", "b"], [3, 4]])
    detail = refusal(api, content)["detail"]
    assert all(word in detail for word in ("north", "south", "`sheet`"))
    assert read(api, content, sheet="South")["cells"] == [{"a": 3, "b": 4}]
    assert refusal(api, content, sheet="west")["code"] == "unknown_sheet"


def test_a_stray_cell_is_named_by_its_line_in_the_sheet(api):
    content = workbook((3, 2), data=[["x", "y"], [1, 1], [2, 1], [], [3, 1], ["oops", 1]])
    assert read(api, content)["columns"][0]["stray"]["line"] == 9


def zipped(name, text):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(name, text)
    return content.getvalue()


REFUSED = {
    "empty": ("", "empty_file", "empty"),
    "blank": (" \n\n", "empty_file", "empty"),
    "header alone": ("a,b\n", "no_rows", "header"),
    "no json rows": ('{"rows": []}', "no_rows", "no rows"),
    "repeated name": ("a,b,a \n1,2,3\n", "repeated_column", "'a'"),
    "long row": ('a,b\n"1\n1",2\n\n3,4,5\n6,7\n', "ragged_row", "Line 5"),
    "long first row": ("a,b\n1,2,3\n4,5\n", "ragged_row", "Line 2"),
    "bare comma in every row": ("item,kg\na,1,5\nb,2,5\nc,3,5\n", "ragged_row", "Line 2"),
    "cut in a row": ("a,b,c\n1,2,3\n4,5", "cut_off", "Line 3"),
    "cut in quotes": ('a,b\n1,"x"\n2,"y', "cut_off", "Line 3"),
    "quote left open": ('a,b\n1,"x\n2,y\n3,"z"\n4,w\n', "ragged_row", "Line 2"),
    "code fence": ("```csv\na,b\n1,2\n3,4\n```\n", "cut_off", "Line 5"),
    "pdf": (b"%PDF-1.7\n1 0 obj\n", "unsupported_format", "PDF"),
    "html": ("<!DOCTYPE html><html></html>", "unsupported_format", "HTML"),
    "png": (b"\x89PNG\r\n\x1a\n" + bytes(100), "unsupported_format", "png"),
    "zip": (zipped("README", CSV), "unsupported_format", "no table"),
    "cut gzip": (SAME_TABLE["gzip"][:-12], "unreadable_file", "gzip"),
    "cut parquet": (SAME_TABLE["parquet"][:-30], "unreadable_file", "Parquet"),
    "cut arrow": (SAME_TABLE["arrow"][:-30], "unreadable_file", "Arrow"),
    "cut workbook": (SAME_TABLE["workbook"][:-300], "unreadable_file", "workbook"),
    "far stray cell": (
        workbook(a=[["x"], *[[]] * 99_999, [None] * 2000 + [1]]),
        "too_large",
        "stray",
    ),
    "nested json": ('[{"a": 1}, {"a": [1]}]', "nested_value", "Row 1"),
    "nested parquet": (written(pl.DataFrame({"a": [[1]]}).write_parquet), "nested_value", "'a'"),
    "deep json": ('[{"a":' + "[" * 100_000 + "]" * 100_000 + "}]", "invalid_json", "deep"),
    "json comment": ('// rows\n[{"a": 1}]', "invalid_json", "comments"),
    "lone surrogate": ('[{"a": "\\ud800"}]', "invalid_json", "JSON"),
    "json typo": ('{"row": [{"a": 1}]}', "invalid_json", "'row'"),
    "too wide": ("a," * 10_000 + "a\n", "too_many_columns", "ODDSMITH_MAX_COLUMNS"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_refusal_names_the_cause(api, fault):
    content, code, words = REFUSED[fault]
    problem = refusal(api, content)
    assert problem["code"] == code
    assert words in problem["detail"]


@pytest.mark.parametrize(
    "parameters",
    [{"encoding": "rot13"}, {"delimiter": "ab"}, {"decimal": "x"}, {"delimeter": ";"}],
)
def test_a_bad_parameter_is_refused(api, parameters):
    assert next(iter(parameters)) in refusal(api, CSV, **parameters)["detail"]


def test_parameters_override_what_would_be_found(api):
    dataset = read(api, "a:b\nÕ,1:2\n".encode("cp1257"), encoding="cp1257", delimiter=":")
    assert dataset["cells"] == [{"a": "Õ,1", "b": 2}]
    assert refusal(api, CSV.encode("cp1252"), encoding="utf-8")["code"] == "wrong_encoding"


@pytest.mark.parametrize("cell", ["£", "¥", "°C", "µg", "m²", "Größe", "crème brûlée", "“so”"])
@pytest.mark.parametrize("rows_above", [0, 5000])
def test_western_windows_text_is_read_right_however_little_shows_it(api, cell, rows_above):
    content = "unit,n\r\n" + "kg,1\r\n" * rows_above + f"{cell},2\r\n"
    dataset = read(api, content.encode("cp1252"))
    assert dataset["columns"][0]["commonest"][-1]["value"] == cell


@pytest.mark.parametrize("mark", [";", "|", "\t"])
def test_a_mark_in_a_few_texts_of_one_column_is_no_delimiter(api, mark):
    texts = [f"Call me at {n}{mark} {n}" if n in (7, 9) else f"See you at {n}" for n in range(40)]
    dataset = read(api, "\n".join(["message", *texts]))
    assert [row["message"] for row in dataset["cells"]] == texts


def test_another_code_page_gets_a_warning_that_mends_it(api):
    content = "city,n\nМосква,1\n".encode("cp1251")  # noqa: RUF001
    assert "cp1251" in read(api, content)["warnings"][0]["message"]
    assert read(api, content, encoding="cp1251")["cells"] == [{"city": "Москва", "n": 1}]


@pytest.mark.parametrize(
    ("trained", "sent", "city"), [("windows-1251", "cp1251", "Омск"), ("utf-16", "cp1252", "Köln")]
)
def test_a_posted_file_has_its_models_code_page_and_the_readers_notices(trained, sent, city):
    content = f"Cities\n\ncity,n\n{city},1\n".encode(sent)
    table = read_table(content, {"city": "category"}, {"encoding": trained}, Settings())
    assert table.columns[0].levels == (city,)
    assert [notice.code for notice in table.notices] == ["title_skipped", "encoding_guessed"]


@pytest.mark.parametrize("top", ["Report,2024\nname,height", "name,height\nin full,cm"])
def test_two_rows_that_could_each_be_the_header_get_a_warning(api, top):
    dataset = read(api, f"{top}\nAl,170\nBo,182\nCy,165\n")
    assert list(dataset["types"]) == top.splitlines()[0].split(",")
    assert dataset["codes"] == ["second_header", "stray_value"]


@pytest.mark.parametrize(
    "content",
    [
        "name,height\n\nAl,NA\nBo,182\nCy,165\n",
        "name,height\n\nAl,tall\n\nBo,182\n\nCy,165\n",
        "name, height\nAl, tall\nBo, 182\nCy, 165\n",
        "name, height\nAl,tall\nBo,short\nCy,165\n",
        "name:,height:\nAl,170\nBo,182\nCy,165\n",
    ],
)
def test_a_header_that_is_written_like_a_title_is_kept(api, content):
    assert read(api, content)["rows"] == 3


@pytest.mark.parametrize("cell", ["free prize", '5" nail', 7, 2.5])
def test_a_lone_missing_cell_keeps_its_row_and_an_empty_line_does_not(api, cell):
    dataset = read(api, f'x\n{cell}\n""\n\n  \n{cell}\n""\n', delimiter=",")
    assert [row["x"] for row in dataset["cells"]] == [cell, None, cell, None]
