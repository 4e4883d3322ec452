"""Every family, and the request schema that its options give."""

import importlib
import inspect
import operator
import pkgutil
from functools import reduce
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, ForwardRef, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, create_model

from models import families
from models.family import Family


def _discover() -> dict[str, type[Family]]:
    found = {
        member
        for module in pkgutil.iter_modules(families.__path__, f"{families.__name__}.")
        for member in vars(importlib.import_module(module.name)).values()
        if inspect.isclass(member) and issubclass(member, Family) and "name" in vars(member)
    }
    return {f.name: f for f in sorted(found, key=lambda family: (family.complexity, family.name))}


FAMILIES = _discover()


class AlgorithmOptions(BaseModel):
    """One algorithm as a request names it."""

    # A trailing underscore only keeps an option such as `lambda` clear of Python's keywords.
    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        alias_generator=lambda name: name.rstrip("_"),
        serialize_by_alias=True,
    )

    name: str


def build(options: AlgorithmOptions) -> Family:
    return FAMILIES[options.name](**{k: _build_value(v) for k, v in options if k != "name"})


def _build_value(value: Any) -> Any:
    if isinstance(value, list):
        return [_build_value(item) for item in value]
    return build(value) if isinstance(value, AlgorithmOptions) else value


def _request_type(annotation: Any) -> Any:
    """The same type, with a request's algorithm wherever an option holds a family."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is Family:
        return Annotated[ForwardRef("Algorithm"), Field()]
    if origin is Annotated:
        return Annotated[_request_type(arguments[0]), *arguments[1:]]
    if origin in (Union, UnionType):
        return reduce(operator.or_, map(_request_type, arguments))
    if origin is list:
        return origin[_request_type(arguments[0])]
    return annotation


def _options_model(family: type[Family]) -> type[AlgorithmOptions]:
    fields: dict[str, Any] = {o.name: (_request_type(o.type), o.default) for o in family.options()}
    fields["name"] = (Literal[family.name], ...)
    return create_model(
        f"{family.__name__}Options",
        __base__=AlgorithmOptions,
        __doc__=inspect.getdoc(family),
        **fields,
    )


_MODELS = [_options_model(family) for family in FAMILIES.values()]

if TYPE_CHECKING:
    Algorithm = AlgorithmOptions
else:
    Algorithm = Annotated[reduce(operator.or_, _MODELS), Field(discriminator="name")]

for _model in _MODELS:
    _model.model_rebuild()
