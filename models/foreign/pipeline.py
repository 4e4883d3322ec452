"""Reads the JSON that our Python client makes of a fitted booster or scikit-learn pipeline."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace as changed

from models.foreign.source import (
    Feature,
    Forest,
    Hints,
    Label,
    Limits,
    Linear,
    Source,
    expect,
)

MAX_FEATURES = 100_000


class Booster(Struct, forbid_unknown_fields=True, tag="booster"):
    """A booster's own file, and the `Hints` that its fitted object and its sample give."""

    file: str
    names: list[str] | None = None
    categories: list[str] | None = None
    levels: dict[str, list[Label]] = {}
    iterations: int | None = None
    missing: float | None = None


class Sample(Struct, forbid_unknown_fields=True):
    """Rows by column, and what the fitted object answers for them."""

    cells: dict[str, list[Label | None]]
    answers: list[list[float]]


class Pipeline(Struct, forbid_unknown_fields=True):
    """`features` are those of the `estimator`. A booster without them reads its own columns."""

    oddsmith_pipeline: Literal[1]
    estimator: Booster | Forest | Linear
    features: list[Feature] = []
    levels: dict[str, list[Label]] = {}
    classes: list[Label] = []
    sample: Sample | None = None


def read_pipeline(
    document: dict[str, Any],
    hints: Hints,
    limits: Limits,
    read_booster: Callable[[str, Hints, Limits], Source],
) -> tuple[Source, Sample | None]:
    pipeline = msgspec.convert(document, Pipeline, str_keys=True)
    estimator, features = pipeline.estimator, pipeline.features
    if not isinstance(estimator, Booster):
        source = Source("scikit_learn", features, estimator)
    else:
        own = Hints(
            estimator.names,
            estimator.categories,
            estimator.levels,
            hints.iterations or estimator.iterations,
            estimator.missing if hints.missing is None else hints.missing,
        )
        expect(own.iterations is None or own.iterations > 0, "it has no iterations")
        wide = replace(limits, columns=MAX_FEATURES) if features else limits
        source = read_booster(estimator.file, own, wide)
        source = _behind(features, source) if features else source
    limits.check(len({feature.column for feature in source.features}), source.estimator.outputs)
    expect(len(source.features) <= MAX_FEATURES, f"it has over {MAX_FEATURES:,} features")
    levels, classes = {**source.levels, **pipeline.levels}, pipeline.classes or source.classes
    return replace(source, levels=levels, classes=classes), pipeline.sample


def _behind(features: list[Feature], booster: Source) -> Source:
    """The booster, reading what the pipeline's `features` make of the columns."""
    expect(len(features) == len(booster.features), "its features are miscounted")
    joined = [_join(*pair) for pair in zip(features, booster.features, strict=True)]
    names = {own.column: each.column for each, own in zip(features, booster.features, strict=True)}
    levels = {names[name]: own for name, own in booster.levels.items()}
    return replace(booster, features=joined, levels=levels, notices=())


def _join(first: Feature, then: Feature) -> Feature:
    if then.table is None:
        return changed(first, steps=first.steps + then.steps, gap=then.gap)
    # The booster looks up what it is given, so a table of the pipeline's gives its levels.
    table = then.table

    def look_up(number: float) -> float:
        if number != number:
            return then.missing
        return table.get(str(int(number)) if number.is_integer() else str(number), then.unknown)

    if first.table is None:
        expect(all(step == "fill" for step, _ in first.steps), "a category is scaled")
        missing = look_up(first.steps[0][1]) if first.steps else then.missing
        return changed(then, column=first.column, missing=missing)
    return changed(
        then,
        column=first.column,
        table={level: look_up(number) for level, number in first.table.items()},
        other=look_up(first.other),
        unknown=look_up(first.unknown),
        missing=look_up(first.missing),
    )
