"""A model as bytes, with probe rows that show whether it still answers as it did."""

import numpy as np
from scipy import sparse

import models.catalog
import models.derived.gaps  # noqa: F401  (these two define every stored type)
from models.base.model import Model
from models.core import stored
from models.data.encoder import Encoder, Input
from models.data.table import Features
from models.data.text import Words

PROBE_ROWS = 4


def dump_model(model: Model) -> bytes:
    answers = model.scorer.predict(probe_rows(model.encoder))
    return stored.dump({"model": model, "probe_answers": answers})


def load_model(content: bytes) -> Model:
    root = stored.load(content)
    stored.require(isinstance(root, dict) and isinstance(root.get("model"), Model), "no model")
    model: Model = root["model"]
    _check_inputs(model.encoder.inputs)
    probes = probe_rows(model.encoder)
    model.scorer.check(probes, len(model.classes) or 1)
    unchanged = np.allclose(model.scorer.predict(probes), root["probe_answers"], 1e-9, 1e-9)
    stored.require(unchanged, "it no longer gives the answers that it was stored with")
    return model


def check_foreign(model: Model) -> None:
    """What training guarantees and loading takes on trust, for an artifact from elsewhere."""
    classes, probes = model.classes, probe_rows(model.encoder)
    stored.require(len(set(classes)) == len(classes) != 1, "its classes repeat")
    positives = (0, 1) if len(classes) == 2 else (None,)
    stored.require(model.positive in positives, "its positive class is out of range")
    answers = model.scorer.predict(probes)
    are_shares = not classes or ((answers >= 0) & (answers <= 1 + 1e-9)).all()
    stored.require(np.isfinite(answers).all() and are_shares, "its answers are no probabilities")
    model.scorer.explain(probes, np.zeros(PROBE_ROWS, np.int64), classes)


def _check_inputs(inputs: tuple[Input, ...]) -> None:
    stored.require(len({known.name for known in inputs}) == len(inputs), "its columns repeat")
    for known in inputs:
        has_levels = known.kind in ("category", "text")
        fits = (has_levels or not known.levels) and (known.levels or not known.pooled)
        stored.require(fits, "a column's levels do not suit its type")


def probe_rows(encoder: Encoder) -> Features:
    """Synthetic rows across each column's range. Their recipe is part of the artifact format."""
    dense = [known for known in encoder.inputs if known.kind != "text"]
    values = np.full((PROBE_ROWS, len(dense)), np.nan)
    for position, known in enumerate(dense):
        for row in range(PROBE_ROWS - 1):
            values[row, position] = _probe_cell(known, (row + position) % 3 / 2)
    words = None
    if encoder.texts:
        width = sum(len(text.levels) for text in encoder.texts)
        words = Words.from_matrix(sparse.eye_array(PROBE_ROWS, width, format="csr"))
    return Features(encoder.columns, values, encoder.texts, words)


def _probe_cell(known: Input, share: float) -> float:
    if known.kind == "category":
        return int(share * (len(known.levels) - 1)) if known.levels else np.nan
    return known.low * (1 - share) + known.high * share if known.low <= known.high else np.nan
