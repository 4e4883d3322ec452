"""What a caller can say about a file, where the file itself leaves doubt."""

from pydantic import Field, field_validator

from app.reading.cells import Mark
from app.web.schemas import RequestBody, ShortText

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class ReadOptions(RequestBody):
    encoding: ShortText | None = Field(
        default=None, description="Of a text file, such as `cp1252`."
    )
    delimiter: ShortText | None = Field(
        default=None, description="One character, `tab` or `space`."
    )
    decimal: Mark | None = Field(default=None, description="The mark before a number's fraction.")
    missing: list[ShortText] | None = Field(
        default=None, max_length=100, description="The marks of a missing cell, such as `NA,-999`."
    )
    sheet: ShortText | None = Field(default=None, description="The name of a workbook's sheet.")
    member: ShortText | None = Field(default=None, description="The name of a file in a zip.")
    header: bool | None = Field(
        default=None, description="`false` if line 1 is data: the columns are then `column_1`, ..."
    )

    @field_validator("encoding")
    @classmethod
    def _is_text_encoding(cls, name: str | None) -> str | None:
        try:
            " ".encode(name or "utf-8")
        except (LookupError, UnicodeError):
            raise ValueError("expected an encoding such as utf-8, utf-16 or cp1252") from None
        return name

    @field_validator("delimiter")
    @classmethod
    def _is_one_character(cls, given: str | None) -> str | None:
        if not given:
            return None
        delimiter = _DELIMITER_NAMES.get(given, given)
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
            raise ValueError("expected `tab`, `space` or one ASCII character other than a quote")
        return delimiter

    @field_validator("missing")
    @classmethod
    def _split_at_commas(cls, given: list[str] | None) -> list[str] | None:
        if given is None:
            return None
        return sorted({mark.strip() for marks in given for mark in marks.split(",")} - {""})
