"""Scores a table in one request, or as a batch if it is too large for one."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from oddsmith_client.connection import Connection, path
from oddsmith_client.errors import InvalidRequest, Json
from oddsmith_client.tables import pop_reading

#: The server's default limit. One request is quicker, and needs only a `predict` key.
ONE_REQUEST_BYTES = 32 * 2**20


@contextmanager
def scored(
    connection: Connection, body: BinaryIO, request: Json, format: str
) -> Iterator[Iterator[bytes]]:
    """The bytes of the result file. `request` has the fields of a batch, but for `dataset`."""
    with ExitStack() as cleanup:
        yield _in_one_request(connection, body, request, format) or _as_batch(
            connection, body, request, format, cleanup
        )


def _in_one_request(
    connection: Connection, body: BinaryIO, request: Json, format: str
) -> Iterator[bytes] | None:
    options = dict(request)
    if options.pop("keep", None) or body.seek(0, os.SEEK_END) > ONE_REQUEST_BYTES:
        return None
    route = path("models", options.pop("model"), "versions", options.pop("version"), "predict")
    try:
        return connection.stream("POST", route, body=body, params={"format": format, **options})
    except InvalidRequest as error:
        if error.status == 413:
            return None
        raise


def _as_batch(
    connection: Connection, body: BinaryIO, request: Json, format: str, cleanup: ExitStack
) -> Iterator[bytes]:
    reading = pop_reading(request)
    dataset = connection.call("POST", "/datasets", body=body, params=reading, repeatable=False)[
        "id"
    ]
    cleanup.callback(connection.try_once, "DELETE", path("datasets", dataset))
    job = connection.run_job("/batches", json={**request, "dataset": dataset})
    batch = path("batches", job["id"])
    cleanup.callback(connection.try_once, "DELETE", batch)
    return connection.stream("GET", f"{batch}/file", params={"format": format})
