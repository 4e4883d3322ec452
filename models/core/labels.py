"""How class labels and category levels are spelt, matched and ordered."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from typing import Literal

_WHOLE_WITH_ZEROS = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]*)\.[0-9]+")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_PADDED = re.compile(r"(?:\+|(-))?(?:0(?=[0-9]))*+([0-9]++(?:\.[0-9]++)?)")
#: No writing piles up so many combining marks, none of which is a letter but for two of kana.
_PILE = re.compile(r"((?:[^\w\x00-\u02ff]|[\uff9e\uff9f]){100})")
#: The ways to write yes and no, without case.
TRUTHS = dict.fromkeys(("true", "yes", "t", "y", "1"), True)
TRUTHS |= dict.fromkeys(("false", "no", "f", "n", "0"), False)
SPREADSHEET_ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
#: What stands for a missing value among numbers or dates, or among a model's levels.
USUAL_MARKS = frozenset(
    spelling
    for mark in ("NA", "N/A", "NaN", "NaT", "Null", "None", "?", "#N/A", "<NA>", "n.a.")
    for spelling in (mark, mark.lower(), mark.upper(), mark.capitalize())
).union(SPREADSHEET_ERRORS, ["\\N", "."])


def normalized(text: str, form: Literal["NFC", "NFKC"] = "NFC") -> str:
    """`unicodedata.normalize` in linear time: it sorts a run of marks in quadratic time."""
    if len(text) < 100 or text.isascii():
        return unicodedata.normalize(form, text)
    return "".join(unicodedata.normalize(form, piece) for piece in _PILE.split(text))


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


def loose_index(names: Iterable[str], key_of: Callable[[str], str] = loose_key) -> dict[str, str]:
    """Map loose keys to names, leaving out any key that two names share."""
    index: dict[str, str | None] = {}
    for name in names:
        key = key_of(name)
        index[key] = None if key in index else name
    return {key: name for key, name in index.items() if name is not None}


class LevelIndex:
    """Finds the one level that another spelling can only mean.

    >>> LevelIndex(["01", "10"]).find("1"), LevelIndex(["No", "Yes"]).find("true")
    ('01', 'Yes')
    >>> LevelIndex(["F", "M"]).find("false"), LevelIndex(["01", "001"]).find("1")
    (None, None)
    """

    def __init__(self, levels: Collection[str]) -> None:
        self._loose = loose_index(levels)
        self._unpadded = loose_index(levels, _unpadded)
        self._truths = _truth_index(levels)

    def find(self, label: str) -> str | None:
        key = loose_key(label)
        return self._loose.get(key) or self._unpadded.get(_unpadded(key)) or self._truths.get(key)


def _unpadded(text: str) -> str:
    number = _PADDED.fullmatch(text)
    return loose_key(f"{number[1] or ''}{number[2]}" if number else text)


def _truth_index(levels: Collection[str]) -> dict[str, str]:
    """Beside other levels, a letter or a digit could be any code, so only whole words count."""
    keys = {level: loose_key(level) for level in levels}
    is_yes_or_no = all(key in TRUTHS for key in keys.values())
    words = {word: truth for word, truth in TRUTHS.items() if is_yes_or_no or len(word) > 1}
    meant = {level: words[key] for level, key in keys.items() if key in words}
    level_of = {truth: level for level, truth in meant.items()}
    if len(level_of) < len(meant) or not (is_yes_or_no or len(meant) == 2):
        return {}
    if "0" in keys.values():
        del words["f"]  # Under a code for sex, it is no falsehood.
    return {word: level_of[truth] for word, truth in words.items() if truth in level_of}


def sort_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """Order by value if all are numbers, else by code point."""
    ordered = sorted(labels)
    if all(_NUMBER.fullmatch(label) for label in ordered):
        ordered.sort(key=float)
    return tuple(ordered)
