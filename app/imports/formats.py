"""The kinds of file that can be imported. To add one, list it in `FORMATS`."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from app.core.errors import TooLarge, Unsupported
from app.core.settings import MIB
from app.imports import copies, foreign
from app.imports.schemas import ImportOptions
from app.jobs.handler import JobContext
from app.registry.exports import archive
from app.registry.publishing import StagedVersion
from models.core.errors import BadInput
from models.foreign.reading import FORMATS as FOREIGN_FORMATS

#: How much of a file's start tells its format.
HEAD_BYTES = 4096


@dataclass(frozen=True)
class Format:
    """`stage` runs in the job, with the file. It ends with `publishing.stage`, or the like."""

    start: re.Pattern[bytes]
    stage: Callable[[JobContext, bytes, ImportOptions], StagedVersion]
    max_bytes: int | None = None


FORMATS = (
    Format(archive.START, copies.stage),
    Format(re.compile(rb'(\xef\xbb\xbf)?(tree\r?\n|\s*\{\s*")'), foreign.stage, 256 * MIB),
)

_NEVER_READ = {
    b"\x80": "a pickle, which could run code",
    b"{L": "XGBoost's binary JSON; end the file's name in .json when you save it",
    b"CBM1": 'CatBoost\'s binary format; save it with format="json"',
}


def format_of(head: bytes, size: int) -> Format:
    """The format of a file of `size` bytes, unless it is refused."""
    if not size:
        raise BadInput("empty_file", "The body is empty. Send a model's file.")
    found = next((each for each in FORMATS if each.start.match(head)), None)
    if found is None:
        known = (what for start, what in _NEVER_READ.items() if head.startswith(start))
        what = next(known, "no model that can be read")
        raise Unsupported(
            "unsupported_format", f"The file is {what}. Send an Oddsmith export, {FOREIGN_FORMATS}."
        )
    if found.max_bytes is not None and size > found.max_bytes:
        detail = f"The file has {size:,} bytes, and such a model may have {found.max_bytes:,}."
        raise TooLarge("too_large", detail)
    return found
