"""Tells what a fitted object is, without importing its library."""

from collections.abc import Mapping
from typing import TypeVar

from oddsmith_client.errors import InvalidRequest, invalid

T = TypeVar("T")


def kinds_of(fitted: object) -> list[str]:
    """Its class and their bases, each as `library.Class`."""
    return [f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(fitted).__mro__]


def pick(fitted: object, choices: Mapping[str, T]) -> T | None:
    return next((choices[kind] for kind in kinds_of(fitted) if kind in choices), None)


def unsupported(what: str) -> InvalidRequest:
    return invalid("unsupported_model", f"This model cannot be imported exactly: {what}.")
