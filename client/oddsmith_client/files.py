"""Saves a download."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from oddsmith_client.tables import FilePath


def save(chunks: Iterable[bytes], output: FilePath | BinaryIO) -> None:
    """A file appears whole or not at all, so that a broken download cannot pass for a result."""
    if not isinstance(output, str | os.PathLike):
        output.writelines(chunks)
        return
    destination = Path(output)
    if destination.is_symlink() or (destination.exists() and not destination.is_file()):
        with destination.open("wb") as file:
            file.writelines(chunks)
        return
    partial = destination.with_name(f"{destination.name}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(chunks)
        partial.replace(destination)
    finally:
        partial.unlink(missing_ok=True)
