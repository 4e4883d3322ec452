"""Takes a table out of gzip or a zip archive, counting its bytes as they inflate."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import PurePosixPath
from typing import IO

from app.core.errors import Unsupported
from app.core.settings import MIB
from app.reading.cells import listed, quoted
from app.reading.source import SizeLimit, unreadable
from models.core.errors import BadInput

#: Beside a name of the first kind, one of the second is a description.
_TABLE_NAMES = (
    re.compile(
        r"\.(?:[cpt]sv|tab|data?|arff|xls[xmb]?|ods|parquet|arrow|feather|(?:nd)?jsonl?)(?:\.gz)?$"
    ),
    re.compile(r"^[^.]*$|\.txt$"),
)
_NOT_DATA = re.compile(r"^\.|^(?:read_?me|licen[cs]e|index)(?:\.txt)?$|-metadata\.json$")


def inflate_gzip(file: IO[bytes], target: IO[bytes], limit: SizeLimit) -> IO[bytes]:
    with _refusing_damage("gzip"), gzip.GzipFile(fileobj=file, mode="rb") as inflating:
        return _copy(inflating, target, limit)


def is_workbook(file: IO[bytes]) -> bool:
    """Of a file that starts as a zip archive."""
    with _refusing_damage("a zip archive or a workbook"), zipfile.ZipFile(file) as archive:
        names = archive.namelist()
        # `zipfile` would seek there, and fail as if the disk had.
        if not all(0 <= each.header_offset < archive.start_dir for each in archive.infolist()):
            raise zipfile.BadZipFile
    file.seek(0)
    return any(name.startswith(("xl/", "xl\\", "content.xml")) for name in names)


def inflate_zip(
    file: IO[bytes], target: IO[bytes], limit: SizeLimit, name: str | None
) -> IO[bytes]:
    """The member of this name, or else the only table."""
    with _refusing_damage("a zip archive"), zipfile.ZipFile(file) as archive:
        members = [m for m in archive.infolist() if m.filename and not m.is_dir()]
        member = _choose(members, name)
        limit.check(member.file_size)
        # `zipfile` inflates its other methods with no bound.
        if member.flag_bits & 1 or member.compress_type > zipfile.ZIP_DEFLATED:
            raise Unsupported(
                "unsupported_format",
                "The zip archive has a password, or a compression other than deflate. "
                f"Send {quoted(member.filename)} itself.",
            )
        with archive.open(member) as inflating:
            return _copy(inflating, target, limit)


def _choose(members: list[zipfile.ZipInfo], name: str | None) -> zipfile.ZipInfo:
    names = {member: PurePosixPath(member.filename).name for member in members}
    if name is None:
        data = {m: own.lower() for m, own in names.items() if not _NOT_DATA.search(own.lower())}
        kinds = ([m for m, own in data.items() if kind.search(own)] for kind in _TABLE_NAMES)
        found = next(filter(None, kinds), list(data) if len(data) == 1 else [])
    else:
        found = [member for member in members if member.filename == name]
        found = found or [member for member, own in names.items() if own == name]
    if len(found) == 1:
        return found[0]
    held = listed(member.filename for member in found or members) or "nothing"
    if not found and name is None:
        raise Unsupported("unsupported_format", f"The zip archive holds {held}, but no table.")
    raise BadInput(
        "several_files", f"The zip archive holds {held}. Name one in the `member` parameter."
    )


def _copy(inflating: IO[bytes] | BufferedIOBase, target: IO[bytes], limit: SizeLimit) -> IO[bytes]:
    while block := inflating.read(MIB):
        limit.check(target.tell() + len(block))
        target.write(block)
    target.seek(0)
    return target


@contextmanager
def _refusing_damage(kind: str) -> Iterator[None]:
    damage = (gzip.BadGzipFile, zipfile.BadZipFile, EOFError, zlib.error)
    try:
        yield
    except (*damage, NotImplementedError, UnicodeError):
        raise unreadable(kind) from None
