"""A version in memory, ready to score rows for any route, protocol or batch."""

import math
import time
from functools import cached_property

import numpy as np

from app.core.json_values import encode_json
from app.scoring.cells import CellReader
from app.scoring.explanations import Explainer, Pace
from app.scoring.json_writer import ReplyWriter
from app.scoring.records import Scored, Version
from app.scoring.unusual import Inspector, UnusualCells, naming_levels
from models.artifact import probe_rows
from models.base.model import Model, decide
from models.core.arrays import Floats
from models.core.errors import MAX_LISTED, BadInput, Fault
from models.data.table import Features, Table
from models.data.text import tokenize

TIMED_ROWS = 64
#: The time to write one number into a reply.
SECONDS_PER_NUMBER = 2e-7


class Predictor:
    def __init__(self, version: Version, model: Model) -> None:
        self.version = version
        self.model = model
        self.outputs = len(model.classes) or 1
        self.cells = CellReader(model.encoder, version.reading)
        self.writer = ReplyWriter(version, model)
        labels = [len(encode_json(label)) for label in model.classes]
        #: What the labels and the columns' names take in a reply.
        self.all_labels_bytes, self.longest_label_bytes = sum(labels), max(labels, default=0)
        names = [len(encode_json(known.name)) for known in model.encoder.inputs]
        self.all_names_bytes, self.longest_name_bytes = sum(names), max(names, default=0)
        self.explainer = Explainer(model)
        #: Known once the version is ready to explain.
        self.explaining_pace: Pace | None = None
        self._inspector = Inspector(model.encoder)
        #: Whether the cache should count this version's memory again.
        self.has_grown = False

    def encode(self, table: Table) -> tuple[Features, list[UnusualCells]]:
        """The table's features, and the cells among them that are unlike any in training."""
        features = self.model.encoder.encode(table)
        findings = self._inspector.inspect(features)
        return features, findings and naming_levels(findings, table)

    def score(
        self,
        features: Features,
        findings: list[UnusualCells],
        threshold: float | None = None,
        first_row: int = 0,
    ) -> Scored:
        """Score what `encode` gave. An error counts rows from `first_row`."""
        if threshold is None:
            threshold = self.version.threshold
        elif self.model.positive is None:
            raise threshold_not_applicable()
        if len(features):
            answers = self.model.scorer.predict(features)
        else:
            answers = np.empty((0, self.outputs))
        # Only a far-out value can overflow, and such a value is always a finding.
        if findings and not math.isfinite(answers.sum()):
            _refuse_overflow(answers, first_row)
        decided = decide(answers, self.model.positive, threshold or 0.0)
        return Scored(features, answers, decided, threshold, findings)

    def prepare_to_explain(self) -> Pace:
        """Most versions never explain, so they build nothing for it before this. It may be slow."""
        self.explaining_pace, self.has_grown = self.explainer.measure(), True
        return self.explaining_pace

    def warm_up(self) -> None:
        """Build now, off the event loop, what the first request would otherwise build on it."""
        _ = self.seconds_per_row, self.cells.scanner
        _ = [i.vocabulary if i.kind == "text" else i.codes for i in self.model.encoder.inputs]
        if self.model.encoder.texts:
            tokenize("é")  # Builds the patterns for text beyond ASCII.

    @cached_property
    def seconds_per_row(self) -> float:
        """Measured, since it runs from nanoseconds to milliseconds with the model."""
        probes = probe_rows(self.model.encoder)
        features = probes.take(np.arange(TIMED_ROWS) % len(probes))
        self.model.scorer.predict(features)  # The first time also fills the processor's caches.
        started = time.thread_time()
        self.model.scorer.predict(features)
        return (time.thread_time() - started) / TIMED_ROWS + self.outputs * SECONDS_PER_NUMBER


def threshold_not_applicable() -> BadInput:
    return BadInput(
        "threshold_not_applicable",
        "A threshold needs a model of two classes, which this is not. Leave it out.",
    )


def _refuse_overflow(answers: Floats, first_row: int) -> None:
    rows = (first_row + np.flatnonzero(~np.isfinite(answers).all(axis=1))[:MAX_LISTED]).tolist()
    if rows:
        message = "Its numbers are too large to score. Check their units."
        faults = [Fault(row=row, message=message) for row in rows]
        raise BadInput("out_of_range", f"Row {rows[0]}: {message}", faults)
