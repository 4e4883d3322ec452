"""The columns that a foreign model's features come from, and each level's number."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from models.core.arrays import Array, Floats, Integers
from models.core.errors import BadInput
from models.core.labels import label_of
from models.data.encoder import Encoder, Input
from models.foreign.source import Feature, Source, expect, unsupported

#: How many times in all a level may be put through a feature or a split. Both can be many.
MAX_LEVEL_TESTS = 200_000_000
#: The slots of a category, as in a `Derivation`: an unknown level, a missing one, then the rest.
UNKNOWN_SLOT, MISSING_SLOT, FIRST_LEVEL_SLOT = 0, 1, 2

Spell = Callable[[str], str]


@dataclass(frozen=True, eq=False)
class Category:
    """`written` holds each level as the source spells it, and `slots` the slot that it is read as.

    Our readers trim a cell and tidy its spelling, so two of the source's levels may share a slot.
    """

    name: str
    written: dict[str, int]
    levels: tuple[str, ...]
    slots: Integers

    def numbers(self, feature: Feature) -> Floats:
        """What the model reads for an unknown level, a missing one, and each written one."""
        numbers = np.full(FIRST_LEVEL_SLOT + len(self.written), feature.other)
        numbers[UNKNOWN_SLOT], numbers[MISSING_SLOT] = feature.unknown, feature.missing
        for level, number in (feature.table or {}).items():
            numbers[self.written[level]] = number
        return feature.as_read(numbers)

    def by_slot(self, outcomes: Array) -> Array:
        """From an outcome for each of `numbers`, one for each slot."""
        shared = np.empty(
            (FIRST_LEVEL_SLOT + len(self.levels), *outcomes.shape[1:]), outcomes.dtype
        )
        shared[self.slots[::-1]] = outcomes[::-1]
        differs = np.nonzero(shared[self.slots] != outcomes)[0]
        if len(differs):
            level = list(self.written)[differs[0] - FIRST_LEVEL_SLOT]
            twin = "another level" if self.slots[differs[0]] != MISSING_SLOT else "a missing cell"
            raise unsupported(
                f"it tells the level {level[:60]!r} of `{self.name}` from {twin}, and Oddsmith "
                "reads the two alike. Rename that level, and fit again"
            )
        return shared


class Columns:
    """`positions` has each feature's place among the encoder's inputs."""

    def __init__(self, source: Source, spell: Spell) -> None:
        self._tests = 0
        by_name: dict[str, list[Feature]] = {}
        for feature in source.features:
            by_name.setdefault(feature.column, []).append(feature)
        places = {name: place for place, name in enumerate(by_name)}
        self.positions = np.array([places[each.column] for each in source.features], np.int64)
        self.categories: dict[int, Category] = {}
        inputs = []
        for name, features in by_name.items():
            expect(name.strip() and name.encode(), "a feature has no name")
            if len({feature.table is None for feature in features}) > 1:
                raise unsupported(f"it reads `{name}` both as a number and as a category")
            if features[0].table is None:
                low, high = features[0].span
                inputs.append(Input(name, "number", True, low=low, high=high))
                continue
            listed = [level for feature in features for level in feature.table or ()]
            listed += [
                v if isinstance(v, str) else label_of(v) for v in source.levels.get(name, ())
            ]
            self.categories[len(inputs)] = category = _category(name, listed, spell)
            self.count_tests(category, 20 + len(features))
            levels = category.levels
            inputs.append(Input(name, "category", True, levels, exact=True, marks_are_gaps=True))
        self.encoder = Encoder(tuple(inputs))

    def count_tests(self, category: Category, count: int) -> None:
        self._tests += count * len(category.slots)
        if self._tests > MAX_LEVEL_TESTS:
            raise BadInput(
                "too_costly",
                f"The model tests the {len(category.written):,} levels of `{category.name}` in too "
                "many ways. Fit it with fewer levels or fewer trees.",
            )

    def never_missing(self, positions: set[int]) -> None:
        """Note that the source has no answer where one of these columns is missing."""
        inputs = enumerate(self.encoder.inputs)
        self.encoder = Encoder(tuple(replace(i, had_missing=p not in positions) for p, i in inputs))


def _category(name: str, listed: list[str], spell: Spell) -> Category:
    written = {level: at for at, level in enumerate(dict.fromkeys(listed), FIRST_LEVEL_SLOT)}
    "".join(written).encode()  # Half of a surrogate pair is no text.
    read = list(map(spell, written))
    levels = tuple(dict.fromkeys(filter(None, read)))
    slot_of = {"": MISSING_SLOT} | {level: at for at, level in enumerate(levels, FIRST_LEVEL_SLOT)}
    slots = np.array([UNKNOWN_SLOT, MISSING_SLOT, *map(slot_of.__getitem__, read)])
    return Category(name, written, levels, slots)
