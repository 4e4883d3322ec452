"""Writes predictions as JSON."""

from itertools import repeat
from typing import Any

import numpy as np

from app.json_values import encode_json
from app.prediction.records import Scored, Version
from models.model import Model
from models.table import Features

#: Numbers written at a time, which bounds the Python objects alive for a large reply.
BLOCK_NUMBERS = 2**16


class ReplyWriter:
    """Fills numbers into templates, which is several times faster than a dict for each row."""

    def __init__(self, version: Version, model: Model) -> None:
        positive = None if model.positive is None else model.classes[model.positive]
        about = {"model": version.model, "version": version.number, "positive_class": positive}
        self._frame = _literal(about)[:-1] + b',"threshold":%b,"warnings":%b,"predictions":[%b]}'
        self._openings = [b'{"label":' + _literal(label) for label in model.classes] or [
            b'{"value"'
        ]
        slots = b",".join(_literal(label) + b":%b" for label in model.classes)
        self._closing = b',"probabilities":{' + slots + b"}}" if model.classes else b":%b}"
        self._block_rows = max(BLOCK_NUMBERS // (len(model.classes) or 1), 1)

    def write(self, scored: Scored, explanations: list[dict[str, Any]] | None = None) -> bytes:
        if explanations is not None:
            rows = b",".join(
                b'%b,"explanation":%b}' % (self._row(scored, row)[:-1], encode_json(explanation))
                for row, explanation in enumerate(explanations)
            )
        elif len(scored.decided) == 1:
            rows = self._row(scored, 0)
        else:
            starts = range(0, len(scored.decided), self._block_rows)
            rows = b",".join(self._block(scored, start) for start in starts)
        findings = scored.findings
        warnings = encode_json([finding.to_json() for finding in findings]) if findings else b"[]"
        return self._frame % (encode_json(scored.threshold), warnings, rows)

    def _row(self, scored: Scored, row: int) -> bytes:
        template = self._openings[scored.decided.item(row)] + self._closing
        return template % tuple(map(encode_json, scored.answers[row].tolist()))

    def _block(self, scored: Scored, start: int) -> bytes:
        block = slice(start, start + self._block_rows)
        openings = map(self._openings.__getitem__, scored.decided[block].tolist())
        template = (self._closing + b",").join(openings) + self._closing
        numbers = encode_json(scored.answers[block].ravel().tolist())
        return template % tuple(numbers[1:-1].split(b","))


def explain(model: Model, features: Features, scored: Scored) -> list[dict[str, Any]]:
    """Each row's explanation: of the positive class if there is one, else of the predicted."""
    if not len(features):
        return []
    explained = scored.decided if model.positive is None else np.full(len(features), model.positive)
    parts = model.scorer.explain(features, explained, model.classes)
    names = features.names
    return [
        {
            "class": model.classes[position] if model.classes else None,
            "scale": parts.scale,
            "base": base,
            "contributions": dict(zip(names, contributions, strict=True)),
            **details,
        }
        for position, base, contributions, details in zip(
            explained.tolist(),
            parts.base.tolist(),
            parts.contributions.tolist(),
            parts.details or repeat({}),
            strict=False,
        )
    ]


def _literal(value: Any) -> bytes:
    return encode_json(value).replace(b"%", b"%%")
