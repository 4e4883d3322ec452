"""What the commands that call a server share."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from models.core.errors import BadInput, OddsmithError

if TYPE_CHECKING:
    from oddsmith_client import Client

Url = Annotated[
    str | None,
    typer.Option(help="The server. Default: ODDSMITH_URL, or http://127.0.0.1:8000."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Model = Annotated[str, typer.Argument(help="The model's name.")]
Version = Annotated[str, typer.Option(help="A number, an alias or latest.")]
Fields = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="FIELD=VALUE",
        help="Any field of the request, such as algorithm.max_depth=3. VALUE is JSON or text.",
    ),
]


@contextmanager
def connect(url: str | None) -> Iterator["Client"]:
    import oddsmith_client

    # The commands print the results' warnings in their own place.
    warnings.simplefilter("ignore", oddsmith_client.OddsmithWarning)
    try:
        with oddsmith_client.Client(url) as client:
            yield client
    except oddsmith_client.OddsmithError as error:
        advice = {
            "missing_key": "The server needs a key. Put one in ODDSMITH_API_KEY.",
            "unreachable": f"{error} Start `oddsmith serve`, or pass --url.",
        }
        raise OddsmithError(error.code, advice.get(error.code, error.detail)) from None


def request_of(flags: dict[str, Any], assignments: list[str] | None = None) -> dict[str, Any]:
    """The flags that were given, and then each `--set`.

    >>> request_of({"a": {"name": "tree"}, "b": None}, ["a.max_depth=3", 'c={"x.y": 1}', "d=id"])
    {'a': {'name': 'tree', 'max_depth': 3}, 'c': {'x.y': 1}, 'd': 'id'}
    """
    request = {field: value for field, value in flags.items() if value is not None}
    for assignment in assignments or ():
        field, equals, value = assignment.partition("=")
        *parents, name = field.split(".")
        place = request
        for parent in parents:
            place = place.setdefault(parent, {}) if isinstance(place, dict) else place
        if not equals or not isinstance(place, dict):
            raise BadInput("invalid_request", f"--set takes FIELD=VALUE, got {assignment}.")
        place[name] = value
        with suppress(ValueError):
            place[name] = json.loads(value)
    return request
