"""Whether a value that was loaded has the type that its field declares."""

import dataclasses
from collections.abc import Callable
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

_fields_of: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def conforms(value: Any, declared: Any) -> bool:
    """The fields of any dataclass inside the value must conform too.

    >>> conforms((1.5, 2), tuple[float, ...]), conforms((1.5, 2), tuple[int, int] | None)
    (True, False)
    """
    origin, arguments = get_origin(declared), get_args(declared)
    if origin in (Union, UnionType):
        return any(conforms(value, each) for each in arguments)
    if origin is Literal:
        return isinstance(value, str) and value in arguments
    if isinstance(value, np.ndarray):
        return declared is Any or _is_array(value, declared)
    if declared is float:
        return isinstance(value, float) or conforms(value, int)
    if declared is not Any and not isinstance(value, origin or declared):
        return False
    if isinstance(value, tuple):
        if not arguments or arguments[-1] is Ellipsis:
            arguments = (arguments[:1] or (Any,)) * len(value)
        return len(value) == len(arguments) and all(map(conforms, value, arguments))
    if isinstance(value, dict):
        return all(conforms(item, arguments[1] if arguments else Any) for item in value.values())
    if dataclasses.is_dataclass(value):
        types, fields = _fields_of(type(value)), dataclasses.fields(value)
        return all(conforms(getattr(value, each.name), types[each.name]) for each in fields)
    if isinstance(value, str):
        return value.encode(errors="replace").decode() == value  # Half a surrogate pair is no text.
    return not isinstance(value, int) or abs(value) < 2**63


def _is_array(value: Any, declared: Any) -> bool:
    """NumPy's `NDArray[T]` is a generic alias of `ndarray`, or in later releases a named one."""
    origin = get_origin(declared)
    if origin is not np.ndarray and origin is not np.typing.NDArray:
        return False
    element = get_args(declared)[-1]
    element = get_args(element)[0] if origin is np.ndarray else element
    return value.flags.c_contiguous and (element is Any or value.dtype == element)
