"""Refuses a query parameter that a route does not take, lest a typo pass for a default."""

from urllib.parse import parse_qsl

from fastapi.dependencies.utils import get_flat_params, get_validation_alias
from fastapi.params import Cookie, Header, Path
from fastapi.routing import APIRoute

from models.core.errors import MAX_LISTED, BadInput, Fault

_MAX_QUOTED = 80


def query_names(route: APIRoute) -> tuple[str, ...]:
    """The parameters that a route and its dependencies declare."""
    declared = get_flat_params(route.dependant)  # A query model's fields are not marked `Query`.
    fields = [each for each in declared if not isinstance(each.field_info, Path | Header | Cookie)]
    return tuple(dict.fromkeys(map(get_validation_alias, fields)))


def refuse_unknown_parameters(query: bytes, known: tuple[str, ...]) -> None:
    if not query:
        return
    given = dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True))
    if unknown := [name for name in given if name not in known][:MAX_LISTED]:
        messages = [f"`{name[:_MAX_QUOTED]}` is not a parameter of this route." for name in unknown]
        takes = ", ".join(f"`{name}`" for name in known) or "none"
        detail = f"{' '.join(messages[:3])} It takes {takes}."
        raise BadInput("invalid_request", detail, [Fault(message=text) for text in messages])
