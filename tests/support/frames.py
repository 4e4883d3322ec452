"""Fitting a family on a pandas frame in this process, through the encoder that serving uses."""

import json
from dataclasses import dataclass, replace

import numpy as np

from models.base.model import Model
from models.core.labels import label_of, sort_labels
from models.data.encoder import Encoder
from models.data.table import Table
from models.family import Context, Fitted
from models.training.rows import LabelledRows


def table_of(frame):
    """A column named `text` is text, and any other column of strings is a category."""
    return Table.from_cells({name: frame[name].tolist() for name in frame}, {"text": "text"})


def rows_of(frame, target="y", weights=None):
    labels = [label_of(label) for label in frame[target].tolist()]
    classes = sort_labels(set(labels))
    positions = np.array([classes.index(label) for label in labels])
    positive = 1 if len(classes) == 2 else None
    return LabelledRows(table_of(frame.drop(columns=target)), positions, classes, positive, weights)


def records(frame):
    """Rows for a request, with `None` for a missing cell."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


@dataclass
class Fit:
    model: Model
    fitted: Fitted

    def features(self, frame):
        encoder = self.model.encoder
        return encoder.encode(table_of(frame[[known.name for known in encoder.inputs]]))

    def predict(self, frame):
        return self.model.scorer.predict(self.features(frame))

    def explain(self, frame, explained):
        explained = np.broadcast_to(explained, len(frame)).astype(np.int64)
        return self.model.scorer.explain(self.features(frame), explained, self.model.classes)

    def summary(self):
        """Through strict JSON, which has no NaN."""
        summary = self.fitted.summarize()
        return json.loads(json.dumps(summary, allow_nan=False, default=lambda v: v.tolist()))

    @property
    def warnings(self):
        return {notice.code: notice.message for notice in self.fitted.notices}


def fit(family, frame, target="y", weights=None, counted=False, **context):
    rows = replace(rows_of(frame, target, weights), counted=counted)
    encoder = Encoder.learn(rows.table)
    fitted = family.learn(rows.encoded(encoder), Context(**context))
    return Fit(Model(encoder, fitted.scorer, rows.classes, rows.positive), fitted)
