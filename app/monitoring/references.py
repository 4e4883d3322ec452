"""What a version's live counts are measured against."""

from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from app.core.runtime import Runtime
from app.monitoring.seen import Pile
from app.registry.contents import load_baseline, load_held_out
from app.registry.service import resolve
from app.registry.tables import VersionRow
from models.artifact import load_model
from models.core.arrays import Floats
from models.data.encoder import Encoder
from models.reports import expected
from models.reports.drift import Baseline

_KEPT_VERSIONS = 512
_SCORE_CELLS = int(np.prod(expected.SHAPE))


class Reference:
    """Its counts are one vector: those of the scores, and then those of drift."""

    def __init__(self, runtime: Runtime, version: VersionRow) -> None:
        self._runtime, self.version = runtime, version

    def count(self, pile: Pile) -> Floats:
        model, answers = pile.model, pile.answers()
        scores = expected.count_scores(answers, pile.decided(), model.positive)
        return np.append(scores, self._baseline.count(pile.table(), answers, model.encoder))

    def drift(self, counts: Floats) -> dict[str, Any]:
        return self._baseline.drift_of(counts[_SCORE_CELLS:], self._encoder)

    def estimate(self, counts: Floats) -> dict[str, Any]:
        if not self.version.classes:
            return {}
        scores = counts[:_SCORE_CELLS].reshape(expected.SHAPE)
        has_two_classes = self.version.positive_class is not None
        return expected.estimate(scores, self._true_rates, has_two_classes=has_two_classes)

    @cached_property
    def _baseline(self) -> Baseline:
        baseline = load_baseline(self._runtime, self.version)
        return replace(baseline, fingerprints=baseline.fingerprints[:0].copy())

    @cached_property
    def _encoder(self) -> Encoder:
        return load_model(self._runtime.blobs.read(self.version.artifact_blob)).encoder

    @cached_property
    def _true_rates(self) -> Floats | None:
        held_out = load_held_out(self._runtime, self.version)
        return expected.true_rates(held_out) if held_out else None


class References:
    """A version never changes, and its number is never used again."""

    def __init__(self, runtime: Runtime) -> None:
        @lru_cache(_KEPT_VERSIONS)
        def get(name: str, number: int) -> Reference:
            with runtime.transaction() as db:
                return Reference(runtime, resolve(db, name, number))

        self.get = get
