import io

import pytest
import xlsxwriter

from tests.support.codes import assert_refused, assert_warned
from tests.support.server import checked

TABLE = [["a", "b"], [1, 2], [3, 4]]


def workbook(**sheets):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for line, row in enumerate(rows):
                sheet.write_row(line, 0, row)
    return content.getvalue()


WARNINGS = {
    "error_cells": ("a,b\n1,x\n#DIV/0!,y\n3,z\n", "#DIV/0!"),
    "short_rows": ("a,b,c\n1,2,3\n4,5\n6,7,8\n9,1,2\n", "line 3"),
    "totals_skipped": ("shop,sales\nnorth,1\nsouth,2\neast,4\nTotal,7\n", "Line 5"),
    "unnamed_column": ("a,,c\n1,2,3\n4,5,6\n", "Column 2 has no name"),
    "sheets_skipped": (workbook(notes=[["Read me"]], loans=TABLE), "'loans' was read"),
}


@pytest.mark.parametrize("code", WARNINGS)
def test_an_upload_says_what_was_tidied(api, code):
    content, cause = WARNINGS[code]
    assert_warned(checked(api.post("/datasets", content=content)), code, cause)


def test_a_workbook_of_two_tables_names_its_sheets(api):
    reply = api.post("/datasets", content=workbook(north=TABLE, south=TABLE))
    assert_refused(reply, 422, "several_sheets", "'south'")
