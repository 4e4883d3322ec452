"""Datasets, as requests and replies show them."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from app.reading.cells import Mark
from app.reading.options import ReadOptions
from app.web.schemas import FaultOut, Reply, ShortText, WarningOut


def _where_known(description: str) -> Any:
    return Field(None, description=description, exclude_if=lambda value: value is None)


class UploadParameters(ReadOptions):
    name: ShortText | None = Field(None, description="For people; requests use the `id`.")


class LevelCount(Reply):
    value: str
    count: int


class ColumnOut(Reply):
    name: str
    type: Literal["number", "category", "text", "date"]
    missing: int
    distinct: int
    identifier: bool = Field(description="It names rows, so training leaves it out by default.")
    min: float | str | None = _where_known("Of numbers or dates.")
    max: float | str | None = _where_known("Of numbers or dates.")
    median: float | None = _where_known("Of numbers.")
    commonest: list[LevelCount] | None = _where_known("A category's ten commonest values.")
    stray: FaultOut | None = _where_known("The first cell that keeps it from being numbers.")


class ReadingOut(Reply):
    """How the file was read."""

    format: Literal["delimited", "workbook", "parquet", "arrow", "arff", "json", "json_lines"]
    compression: Literal["gzip", "zip"] | None = None
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    header: bool | None = Field(None, description="False if the first row was read as data.")
    decimal: Mark | None = Field(description="Null where the numbers do not show one mark.")
    missing: list[str] = Field(description="The marks read as missing, besides an empty cell.")


class DatasetOut(Reply):
    id: str
    name: str
    rows: int
    warnings: list[WarningOut]
    columns: list[ColumnOut]
    reading: ReadingOut
    size: int = Field(description="Of the upload, in bytes.")
    sha256: str = Field(description="Of the upload.")
    created_at: datetime
    created_by: str
    from_log: str | None = _where_known("The model whose log it was made of, and goes with.")


class RowsOut(Reply):
    rows: list[dict[str, int | float | str | None]]


_EXAMPLE_ROWS = [
    {"balance": 729.5, "student": "No", "default": "No"},
    {"balance": 1861.2, "student": "Yes", "default": "Yes"},
]
_FILE = {"type": "string", "format": "binary", "contentMediaType": "application/octet-stream"}
#: The route reads its own body, so that it can stream it.
UPLOAD_BODY = {
    "required": True,
    "content": {
        "application/json": {
            "schema": {
                "title": "DatasetRows",
                "type": "object",
                "required": ["rows"],
                "additionalProperties": False,
                "properties": {
                    "rows": {"type": "array", "minItems": 1, "items": {"type": "object"}}
                },
            },
            "example": {"rows": _EXAMPLE_ROWS},
        },
        "multipart/form-data": {
            "schema": {
                "title": "DatasetFile",
                "type": "object",
                "required": ["file"],
                "additionalProperties": False,
                "properties": {"file": _FILE},
            }
        },
        "application/octet-stream": {"schema": _FILE},
    },
}
