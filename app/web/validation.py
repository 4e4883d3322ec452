"""Words pydantic's errors in terms of the request, without the names of our own types."""

from collections.abc import Mapping, Sequence
from typing import Any

from app.web.schemas import NAME_PATTERN, NO_NUL_PATTERN
from models.core.errors import MAX_LISTED, BadInput, Fault

Error = Mapping[str, Any]
Place = tuple[str | int, ...]

_MAX_QUOTED = 80
#: A union gives an error for each of its members.
_MAX_READ = 10 * MAX_LISTED
_SHOULD_BE = "Input should be "
_OBJECT_TYPES = ("model_type", "model_attributes_type", "dict_type")
_PATTERNS = {
    NAME_PATTERN: "1 to 64 letters, digits, `-`, `_` or `.`, starting with a letter",
    NO_NUL_PATTERN: "text with no NUL character",
}


def invalid_request(errors: Sequence[Error], content: Any) -> BadInput:
    """One message for each wrong place. Each error's `loc` starts from `content`."""
    by_place: dict[Place, list[Error]] = {}
    for error in errors[:_MAX_READ]:
        by_place.setdefault(_place(error, content), []).append(error)
    # Where one member of a union got further than the rest, it is the one that was meant.
    outer = {place[:length] for place in by_place for length in range(len(place))}
    messages = [_explain(place, found) for place, found in by_place.items() if place not in outer]
    faults = [Fault(message=message) for message in messages]
    return BadInput("invalid_request", " ".join(messages[:3]), faults)


def _place(error: Error, content: Any) -> Place:
    """The steps of `loc` that lead somewhere in the request. The rest are tags of unions."""
    steps = list(error["loc"])
    absent = [steps.pop()] if error["type"] == "missing" and steps else []
    place = []
    for step in steps:
        is_item = isinstance(content, list) and isinstance(step, int) and step < len(content)
        if is_item or (isinstance(content, Mapping) and step in content):
            place.append(step)
            content = content[step]
    return (*place, *absent)


def _explain(place: Place, errors: Sequence[Error]) -> str:
    name = ".".join(map(str, place))[: 2 * _MAX_QUOTED] or "body"
    first = errors[0]
    context = first.get("ctx", {})
    match first["type"]:
        case "extra_forbidden":
            return f"`{name}` is not a field of this request. Check its spelling."
        case "missing":
            return f"`{name}` is required."
        case "union_tag_not_found":
            return f"`{name}.{_tag_field(first)}` is required."
        case "union_tag_invalid":
            choices, got = context["expected_tags"], f"{context['tag']!r:.{_MAX_QUOTED}}"
            return f"`{name}.{_tag_field(first)}`: {_SHOULD_BE}one of {choices}, got {got}."
    came = first.get("input")
    quoted = f", got {came!r:.{_MAX_QUOTED}}" if isinstance(came, str | int | float) else ""
    return f"`{name}`: {_either([_complaint(error) for error in errors])}{quoted}."


def _tag_field(error: Error) -> str:
    return error["ctx"]["discriminator"].strip("'")


def _complaint(error: Error) -> str:
    if error["type"] in _OBJECT_TYPES:
        return f"{_SHOULD_BE}an object"
    if meaning := _PATTERNS.get(error.get("ctx", {}).get("pattern")):
        return f"{_SHOULD_BE}{meaning}"
    return error["msg"].removeprefix("Value error, ").rstrip(".")


def _either(complaints: Sequence[str]) -> str:
    first, *others = dict.fromkeys(complaints)
    shortened = [other.removeprefix(_SHOULD_BE) for other in others]
    return " or ".join([first, *shortened])
