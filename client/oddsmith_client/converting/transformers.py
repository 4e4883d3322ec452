"""Follows each column through scikit-learn's transformers, to the features that come of it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from oddsmith_client.converting.kinds import kinds_of, pick, unsupported
from oddsmith_client.errors import Json

_UNKNOWN = object()


@dataclass(frozen=True)
class Feature:
    """A cell of `column`, looked up in `table` if it is a category, and then put through `steps`.

    `other` is for the column's `levels` that the table leaves out.
    """

    column: str
    steps: tuple[tuple[str, Any], ...] = ()
    table: dict[Any, float] | None = None
    other: float = math.nan
    unknown: float = math.nan
    missing: float = math.nan
    levels: tuple[Any, ...] = ()

    @property
    def is_flag(self) -> bool:
        """Whether it only tells if the column's own cell is missing."""
        return self.table is None and self.steps[:1] == (("is_missing", 0),)

    def then(self, operation: str, operand: Any = 0) -> "Feature":
        return replace(self, steps=(*self.steps, (operation, operand)))

    def encoded(self, levels: tuple[Any, ...], table: dict[Any, float], **rest: float) -> "Feature":
        """The feature after an encoder. `rest` has its `other`, `unknown` and `missing`."""
        if self.is_flag:
            flag = Feature(self.column, table={}, other=0, unknown=0, missing=1)
            return replace(flag, steps=self.steps[1:]).encoded(levels, table, **rest)
        if any(operation != "fill" for operation, _ in self.steps):
            raise unsupported(f"it scales `{self.column}` and then encodes it as a category")

        def look_up(cell: Any) -> float:
            cell = self.steps[0][1] if self.steps and is_missing(cell) else cell
            if is_missing(cell):
                return rest["missing"]
            return table.get(cell, rest["other"] if cell in levels else rest["unknown"])

        if self.table is None:
            return Feature(
                self.column, (), table, **rest | {"missing": look_up(None)}, levels=levels
            )
        composed = {level: look_up(number) for level, number in self.table.items()}
        others = {name: look_up(getattr(self, name)) for name in rest}
        return Feature(self.column, (), composed, **others, levels=self.levels)


def is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell)


def follow(transformer: Any, features: list[Feature]) -> list[Feature]:
    if transformer is None or transformer == "passthrough":
        return features
    if transformer == "drop" or not features:
        return []
    if (rule := pick(transformer, _RULES)) is None:
        names = ", ".join(kind.partition(".")[2] for kind in _RULES).replace("Mixin", "s")
        raise unsupported(f"it has a {type(transformer).__name__}, which is not one of {names}")
    return list(rule(transformer, features))


def as_json(features: list[Feature]) -> Json:
    """The features, and the levels of each column that is a category."""
    # One-hot features share one tuple of levels.
    distinct = {(each.column, id(each.levels)): each for each in features if each.table is not None}
    levels: dict[str, list[str]] = {}
    for feature in distinct.values():
        levels.setdefault(feature.column, []).extend(map(str, feature.levels))

    def describe(feature: Feature) -> Json:
        if feature.column in levels and feature.is_flag:
            feature = replace(feature, table={}, other=0, unknown=0)
        if any(isinstance(operand, str) for _, operand in feature.steps):
            raise unsupported(f"it fills `{feature.column}` with text, and does not encode it")
        steps = [(operation, float(operand)) for operation, operand in feature.steps]
        if feature.table is None:
            return {"column": feature.column, "steps": steps}
        table = {str(level): number for level, number in feature.table.items()}
        numbers = {name: getattr(feature, name) for name in ("other", "unknown", "missing")}
        return {"column": feature.column, "steps": steps, "table": table, **numbers}

    return {"features": list(map(describe, features)), "levels": levels}


def _pipeline(pipeline: Any, features: list[Feature]) -> list[Feature]:
    for _, step in pipeline.steps:
        features = follow(step, features)
    return features


def _by_columns(splitter: Any, features: list[Feature]) -> Iterator[Feature]:
    weights = splitter.transformer_weights or {}
    for name, transformer, _ in splitter.transformers_:
        chosen = [features[position] for position in splitter._transformer_to_input_indices[name]]
        for feature in follow(transformer, chosen):
            yield feature.then("multiply", weights[name]) if name in weights else feature


def _function(transformer: Any, features: list[Feature]) -> list[Feature]:
    """HistGradientBoosting has one of its own, which only checks its numbers."""
    wrapped = getattr(transformer.func, "func", None)
    if transformer.func is not None and getattr(wrapped, "__name__", "") != "check_array":
        raise unsupported("it has a FunctionTransformer, whose code the server would have to run")
    return features


def _imputer(imputer: Any, features: list[Feature]) -> Iterator[Feature]:
    if not is_missing(imputer.missing_values):
        raise unsupported(f"a SimpleImputer's `missing_values` is {imputer.missing_values!r}")
    for feature, fill in zip(features, imputer.statistics_.tolist(), strict=True):
        if not is_missing(fill):  # It drops a column that was empty.
            yield feature.then("fill", fill)
    if imputer.add_indicator:
        yield from (features[at].then("is_missing") for at in imputer.indicator_.features_)


def _scaler(scaler: Any, features: list[Feature]) -> list[Feature]:
    """The steps are in scikit-learn's order, so that they round as its own do."""
    kinds, limits = kinds_of(scaler), (-1, 1)
    if "sklearn.MinMaxScaler" in kinds:
        steps, limits = [("multiply", scaler.scale_), ("add", scaler.min_)], scaler.feature_range
    else:
        centres = scaler.mean_ if getattr(scaler, "with_mean", False) else None
        centres = getattr(scaler, "center_", centres)
        steps = [("add", None if centres is None else -centres), ("divide", scaler.scale_)]
    for operation, operands in steps:
        if operands is not None:
            pairs = zip(features, operands.tolist(), strict=True)
            features = [feature.then(operation, operand) for feature, operand in pairs]
    if getattr(scaler, "clip", False):
        return [each.then("at_least", limits[0]).then("at_most", limits[1]) for each in features]
    return features


def _groups(encoder: Any, position: int) -> tuple[tuple[Any, ...], list[list[Any]], bool]:
    """A column's levels, those behind each output, and whether the last pools the infrequent."""
    known = encoder.categories_[position].tolist()
    infrequent = getattr(encoder, "infrequent_categories_", None)
    pooled = [] if infrequent is None or infrequent[position] is None else infrequent[position]
    rare = {None if is_missing(level) else level for level in list(pooled)}
    # If the column had both None and NaN, NaN comes last, and stands for a missing cell.
    named = [level for level in known if not is_missing(level)]
    cells = [*named, *[_UNKNOWN] * (len(known) - len(named) - 1), None][: len(known)]
    groups = [[cell] for cell in cells if cell not in rare]
    pool = [[cell for cell in cells if cell in rare]] if rare else []
    return tuple(named), groups + pool, bool(rare)


def _one_hot(encoder: Any, features: list[Feature]) -> Iterator[Feature]:
    for position, feature in enumerate(features):
        levels, groups, pools = _groups(encoder, position)
        takes_unknown = pools and encoder.handle_unknown in ("infrequent_if_exist", "warn")
        had_missing = len(levels) < len(encoder.categories_[position])
        dropped = None if encoder.drop_idx_ is None else encoder.drop_idx_[position]
        if dropped is not None:
            cell = levels[dropped] if dropped < len(levels) else None
            dropped = next(at for at, group in enumerate(groups) if cell in group)
        for at, group in enumerate(groups):
            unknown = float(takes_unknown and at == len(groups) - 1)
            table = {level: 1.0 for level in group if level is not None and level is not _UNKNOWN}
            missing = float(None in group) if had_missing else unknown
            if at != dropped:
                yield feature.encoded(levels, table, other=0.0, unknown=unknown, missing=missing)


def _ordinal(encoder: Any, features: list[Feature]) -> Iterator[Feature]:
    unknown = math.nan if encoder.unknown_value is None else float(encoder.unknown_value)
    for position, feature in enumerate(features):
        levels, groups, _ = _groups(encoder, position)
        known = encoder.categories_[position]
        # This encoder takes None for a level like any other, and only NaN for a missing cell.
        had_nan = len(levels) < len(known) and known[-1] is not None
        groups = [group for group in groups if not (had_nan and group == [None])]
        codes = {cell: float(code) for code, group in enumerate(groups) for cell in group}
        missing = float(encoder.encoded_missing_value) if had_nan else codes.get(None, unknown)
        table = {level: codes[level] for level in levels}
        yield feature.encoded(levels, table, other=unknown, unknown=unknown, missing=missing)


def _selector(selector: Any, features: list[Feature]) -> list[Feature]:
    return [features[position] for position in selector.get_support(indices=True)]


_SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
_RULES: dict[str, Callable[[Any, list[Feature]], Any]] = {
    "sklearn.Pipeline": _pipeline,
    "sklearn.ColumnTransformer": _by_columns,
    "sklearn.FunctionTransformer": _function,
    "sklearn.SimpleImputer": _imputer,
    **{f"sklearn.{name}": _scaler for name in _SCALERS},
    "sklearn.OneHotEncoder": _one_hot,
    "sklearn.OrdinalEncoder": _ordinal,
    "sklearn.SelectorMixin": _selector,
}
