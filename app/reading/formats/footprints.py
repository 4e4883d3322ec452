"""What a Parquet or Arrow file says of itself, read before any of it is inflated.

Polars tells neither the sizes nor the checksums, so this reads the formats' own headers: Thrift's
compact protocol for Parquet, and FlatBuffers for Arrow. Damage raises one of `DAMAGE`.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import Any

DAMAGE = (LookupError, TypeError, ValueError, AttributeError, RecursionError, struct.error)

_ARROW_SCHEMA, _ARROW_DICTIONARY = 1, 2
_ARROW_DECIMAL = 7
_ARROW_UNREAD = {11: "Interval", 14: "Union", 22: "RunEndEncoded", 25: "ListView", 26: "ListView"}


def parquet_sizes(content: bytes) -> Iterator[int]:
    """The inflated size of each page. A page that has a checksum must match it."""
    [length] = struct.unpack_from("<I", content, len(content) - 8)
    footer = _Thrift(content, len(content) - 8 - length).fields()
    chunks = [chunk[3] for row_group in footer[4] for chunk in row_group[1]]
    if sum(max(chunk[7], 0) for chunk in chunks) > len(content):
        raise ValueError("The columns overlap.")
    for chunk in chunks:
        data_offset, dictionary_offset = chunk[9], chunk.get(11)
        pages = _Thrift(content, dictionary_offset or data_offset)
        end = pages.at + chunk[7]
        while pages.at < end:
            header = pages.fields()
            page = pages.take(header[3])
            if 4 in header and zlib.crc32(page) != header[4] % 2**32:
                raise ValueError("A page fails its checksum.")
            yield abs(header[2])


class _Thrift:
    def __init__(self, content: bytes, at: int) -> None:
        self._content, self.at = memoryview(content), at

    def fields(self) -> dict[int, Any]:
        """A struct, by its fields' numbers."""
        fields, number = {}, 0
        while head := self._byte():
            step, kind = divmod(head, 16)
            number = number + step if step else self._signed()
            fields[number] = kind == 1 if kind in (1, 2) else self._value(kind)
        return fields

    def take(self, size: int) -> memoryview:
        if not 0 <= size <= len(self._content) - self.at:
            raise ValueError("A value runs past the end.")
        self.at += size
        return self._content[self.at - size : self.at]

    def _value(self, kind: int) -> Any:
        match kind:
            case 4 | 5 | 6:
                return self._signed()
            case 8:
                return self.take(self._unsigned())
            case 9 | 10:
                size, kind = divmod(self._byte(), 16)
                return [self._value(kind) for _ in range(size if size < 15 else self._unsigned())]
            case 12:
                return self.fields()
        return self.take({1: 1, 2: 1, 3: 1, 7: 8}[kind])

    def _byte(self) -> int:
        self.at += 1
        return self._content[self.at - 1]

    def _unsigned(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self._byte()
            value |= (byte & 127) << shift
            if byte < 128:
                return value
        raise ValueError("A number does not end.")

    def _signed(self) -> int:
        value = self._unsigned()
        return (value >> 1) ^ -(value & 1)


def arrow_sizes(content: bytes) -> Iterator[int]:
    """The inflated size of each compressed buffer, which is written in front of it."""
    for kind, header, body in _arrow_messages(content):
        batch = header.child(1) if kind == _ARROW_DICTIONARY else header
        if kind != _ARROW_SCHEMA and batch.place(3):
            for at in batch.items(2, 16):
                offset, length = struct.unpack_from("<qq", content, at)
                yield max(struct.unpack_from("<q", content, body + offset)[0], 0) if length else 0


def arrow_unread_columns(content: bytes) -> Iterator[tuple[str, str]]:
    """The name and type of each column that Polars would fail on without naming it."""
    for _, schema, _ in _arrow_messages(content):
        for at in schema.items(1, 4):
            field = _Flat(content, at)
            kind = field.number(2, "B")
            is_wide = kind == _ARROW_DECIMAL and field.child(3).number(2, "<i") == 256
            if is_wide or kind in _ARROW_UNREAD:
                name = field.items(0, 1)
                text = content[name.start : name.stop].decode()
                yield text, "decimal256" if is_wide else _ARROW_UNREAD[kind]
        return


def _arrow_messages(content: bytes) -> Iterator[tuple[int, "_Flat", int]]:
    """Each message's kind, its header and where its body starts."""
    at = content.find(b"\xff\xff\xff\xff", 0, 68)
    while at >= 0 and content[at : at + 4] == b"\xff\xff\xff\xff":
        [length] = struct.unpack_from("<I", content, at + 4)
        if not length:
            return
        message, body = _Flat(content, at + 8), at + 8 + length
        yield message.number(1, "B"), message.child(2), body
        at = body + message.number(3, "<Q")


class _Flat:
    """The FlatBuffers table that the offset at `at` points to. Fields go by their numbers."""

    def __init__(self, content: bytes, at: int) -> None:
        self._content = content
        self._at = at + self._read("<I", at)
        self._layout = self._at - self._read("<i", self._at)

    def place(self, field: int) -> int:
        """0 if the field is absent."""
        slot = 4 + 2 * field
        offset = slot < self._read("<H", self._layout) and self._read("<H", self._layout + slot)
        return offset and self._at + offset

    def number(self, field: int, form: str) -> int:
        return (at := self.place(field)) and self._read(form, at)

    def child(self, field: int) -> "_Flat":
        return _Flat(self._content, self.place(field))

    def items(self, field: int, size: int) -> range:
        """Where each item of a vector is."""
        if not (at := self.place(field)):
            return range(0)
        at += self._read("<I", at)
        return range(at + 4, at + 4 + size * self._read("<I", at), size)

    def _read(self, form: str, at: int) -> int:
        return int(struct.unpack_from(form, self._content, at)[0])
