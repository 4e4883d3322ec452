"""Ends a command with one line that names the cause, in place of a traceback."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from app.cli.terminal import printable
from models.core.errors import OddsmithError


@contextmanager
def reporting_failures() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = _cause(error)
        if cause is None:
            raise
        sys.exit(f"Error: {printable(' '.join(cause.split()))}")


def _cause(error: Exception) -> str | None:
    if isinstance(error, OddsmithError | OSError):
        return str(error)
    from pydantic import ValidationError
    from sqlalchemy.exc import ArgumentError

    if isinstance(error, ValidationError) and error.title == "Settings":
        first = error.errors()[0]
        return f"ODDSMITH_{str(first['loc'][0]).upper()}: {first['msg']}."
    if isinstance(error, ArgumentError):
        return "ODDSMITH_DATABASE_URL should look like postgresql://USER:PASSWORD@HOST/DATABASE."
    return None
