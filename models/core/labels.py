"""How class labels and category levels are spelt, matched and ordered."""

import re
from collections.abc import Iterable

_WHOLE_WITH_ZEROS = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]*)\.[0-9]+")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


def label_of(value: str | float | bool) -> str:
    """Spell a cell as a label: `1`, `1.0` and `"1.0"` are all `"1"`, and `"007"` stays."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e16 else str(value)
    text = str(value)
    whole = _WHOLE_WITH_ZEROS.fullmatch(text)
    return whole[1] if whole else text


def loose_key(text: str) -> str:
    """What is left of a name or level without case, outer spaces and trailing decimal zeros."""
    text = text.strip().casefold()
    return text.rstrip("0").rstrip(".") if _DECIMAL.fullmatch(text) else text


def loose_index(names: Iterable[str]) -> dict[str, str]:
    """Map loose keys to names, leaving out any key that two names share."""
    index: dict[str, str | None] = {}
    for name in names:
        key = loose_key(name)
        index[key] = None if key in index else name
    return {key: name for key, name in index.items() if name is not None}


def sort_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """Order by value if all are numbers, else by code point."""
    ordered = sorted(labels)
    if all(_NUMBER.fullmatch(label) for label in ordered):
        ordered.sort(key=float)
    return tuple(ordered)
