"""`oddsmith predict`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

from app.cli.client import Client, connect
from models.core.errors import OddsmithError

#: Up to this size a file goes in one request, which is quicker and needs only a `predict` key.
ONE_REQUEST_BYTES = 8 * 2**20
#: CSV under one of these endings would not open.
_OTHER_FORMATS = ("xlsx", "xls", "ods", "tsv", "jsonl", "ndjson", "gz", "zip", "arrow", "feather")


def predict_file(
    url: str, file: Path, request: dict[str, Any], output: Path | None, *, as_json: bool
) -> None:
    suffix = output.suffix.lower().removeprefix(".") if output else ""
    if suffix in _OTHER_FORMATS:
        detail = f"--output cannot write a .{suffix} file. End it in .csv, .json or .parquet."
        raise OddsmithError("unsupported_format", detail)
    form = "json" if as_json else suffix if suffix in ("json", "parquet") else "csv"
    if output and output.exists() and output.samefile(file):
        raise OddsmithError("same_file", "--output would overwrite the input. Name another file.")
    with connect(url) as client, ExitStack() as cleanup:
        chunks = _in_one_request(client, cleanup, file, request, form) or _as_batch(
            client, cleanup, file, request, form
        )
        with _destination(output) as destination:
            destination.writelines(chunks)


def _in_one_request(
    client: Client, cleanup: ExitStack, file: Path, request: dict[str, Any], form: str
) -> Iterator[bytes] | None:
    if request["keep"] or not 0 < file.stat().st_size <= ONE_REQUEST_BYTES:
        return None
    model, version = (quote(request[part], safe="") for part in ("model", "version"))
    path = f"/models/{model}/versions/{version}/predict"
    try:
        reply = client.stream("POST", path, params={"format": form}, content=file.read_bytes())
        return cleanup.enter_context(reply)
    except OddsmithError as error:
        if error.code.endswith("too_large"):
            return None
        raise


def _as_batch(
    client: Client, cleanup: ExitStack, file: Path, request: dict[str, Any], form: str
) -> Iterator[bytes]:
    dataset = client.upload(file)["id"]
    cleanup.callback(client.discard, f"/datasets/{dataset}")
    batch = f"/batches/{client.run_job('/batches', {**request, 'dataset': dataset})['id']}"
    cleanup.callback(client.discard, batch)
    return cleanup.enter_context(client.stream("GET", f"{batch}/file", params={"format": form}))


@contextmanager
def _destination(output: Path | None) -> Iterator[BinaryIO]:
    """A file appears whole or not at all, so that a broken download cannot pass for a result."""
    if output is None:
        yield sys.stdout.buffer
    elif output.is_symlink() or (output.exists() and not output.is_file()):
        with output.open("wb") as destination:
            yield destination
    else:
        partial = output.with_name(f"{output.name}.partial")
        try:
            with partial.open("wb") as destination:
                yield destination
            partial.replace(output)
        finally:
            partial.unlink(missing_ok=True)
