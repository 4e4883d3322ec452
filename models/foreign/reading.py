"""From a file of another library to a `Model`. Nothing in the file is trusted, or run."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from models.base.scorer import Scorer
from models.core.arrays import Floats
from models.core.errors import BadInput, DamagedArtifact
from models.data.encoder import Encoder
from models.data.table import Features
from models.foreign.catboost import read_catboost
from models.foreign.columns import Columns, Spell
from models.foreign.folding import fold_forest
from models.foreign.lightgbm import read_lightgbm
from models.foreign.linear import fold_linear
from models.foreign.nodes import Nodes
from models.foreign.pipeline import Sample, read_pipeline
from models.foreign.source import (
    LARGEST,
    Forest,
    Hints,
    Limits,
    Linear,
    Source,
    damaged,
    expect,
)
from models.foreign.xgboost import read_xgboost
from models.trees.importance import importance_table

FORMATS = (
    "LightGBM's text, or the JSON of XGBoost or CatBoost, each as `save_model` writes it. "
    "A scikit-learn model goes through `import_model` of the Python client"
)


@dataclass(frozen=True, eq=False)
class Converted:
    """`outputs` counts the classes, and is 1 for a regression."""

    source: Source
    encoder: Encoder
    scorer: Scorer
    outputs: int
    summary: dict[str, Any]
    sample: Sample | None


def convert(content: bytes, hints: Hints, limits: Limits, spell: Spell) -> Converted:
    """`spell` gives a level as the readers of rows will spell it."""
    with _as_damage(), np.errstate(all="ignore"):
        document, sample = _parse(content.decode("utf-8-sig")), None
        if isinstance(document, dict) and "oddsmith_pipeline" in document:
            source, sample = read_pipeline(
                document, hints, limits, lambda text, *rest: _read_booster(_parse(text), *rest)
            )
        else:
            source = _read_booster(document, hints, limits)
        del document
        columns, estimator = Columns(source, spell), source.estimator
        if isinstance(estimator, Linear):
            expect(estimator.outputs > 1, "it has only one class")
            scorer, summary = fold_linear(estimator, source.features, columns), {}
        else:
            nodes = Nodes.of(estimator, len(source.features))
            _check_answers(estimator, nodes)
            scorer = fold_forest(estimator, nodes, source.features, columns)
            summary = _summarize(nodes, columns)
        empty = np.full((1, len(columns.encoder.inputs)), np.nan)
        scorer.check(Features(columns.encoder.columns, empty), estimator.outputs)
    return Converted(source, columns.encoder, scorer, estimator.outputs, summary, sample)


@contextmanager
def _as_damage() -> Iterator[None]:
    """A reader takes the fields that it needs, and leaves it to this to word their absence."""
    try:
        yield
    except BadInput as error:  # It may quote half of a surrogate pair, which is no text.
        raise BadInput(error.code, error.detail.encode(errors="replace").decode()) from error
    except KeyError as error:
        raise damaged(f"it lacks {str(error)[:60]}") from error
    except RecursionError as error:
        raise damaged("it is nested too deeply") from error
    except (ValueError, msgspec.ValidationError, DamagedArtifact) as error:
        raise damaged(ascii(str(error)[:200].rstrip("."))[1:-1]) from error
    except (IndexError, ArithmeticError, TypeError, AttributeError) as error:
        raise damaged("a field is out of range, or of the wrong type") from error


def _parse(text: str) -> Any:
    # Unlike faster parsers, this one takes the NaN and Infinity that XGBoost writes.
    return text if text.startswith("tree") else json.loads(text)


def _read_booster(document: Any, hints: Hints, limits: Limits) -> Source:
    if isinstance(document, str):
        source = read_lightgbm(document, hints, limits)
    elif isinstance(document, dict) and "learner" in document:
        source = read_xgboost(document, hints, limits)
    elif isinstance(document, dict) and "features_info" in document:
        source = read_catboost(document, hints, limits)
    else:
        raise BadInput(
            "unsupported_model", f"This JSON is no model that can be read. Send {FORMATS}."
        )
    if hints.missing is not None and source.library != "xgboost":
        raise BadInput("invalid_option", "`missing` is for XGBoost, and this is not its model.")
    names = [feature.column for feature in source.features]
    if len(set(names)) < len(names):
        raise BadInput("repeated_column", "Two of the model's features have the same name.")
    return source


def _check_answers(forest: Forest, nodes: Nodes) -> None:
    """Whatever the row, the answer must be finite, and a classifier's must be probabilities."""
    base = np.array(forest.base)
    expect(np.all(abs(base) < LARGEST), "its base score is not a usable number")
    expect(1 <= forest.divisor < LARGEST, "its divisor is not a usable number")
    expect(
        forest.link == "identity" or (forest.link == "softmax") == (len(base) > 1),
        "it has the wrong link",
    )
    if forest.link == "identity" and len(base) > 1:
        is_mean = forest.divisor == len(forest.trees) and not base.any()
        expect(is_mean and _are_shares(nodes.values), "its leaves do not hold probabilities")


def _are_shares(values: Floats) -> bool:
    return bool(values.min() >= 0 and np.allclose(values.sum(axis=1), 1, 0, 1e-9))


def _summarize(nodes: Nodes, columns: Columns) -> dict[str, Any]:
    given = columns.encoder.columns
    gains = np.bincount(columns.positions[nodes.features], nodes.gains, len(given)).astype(float)
    importances = importance_table(gains[None], Features(given, np.empty((0, len(given)))))
    return {"trees": len(nodes.starts) - 1, "importances": importances}
