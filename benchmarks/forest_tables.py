"""The tables that forests are timed on, and the call that times the peers on one."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.datasets import make_classification

from benchmarks.harness import peer_python
from models.data.table import Column, Features
from models.family import Sample

FRESH_ROWS = 10_000
_PEERS = ("scikit-learn-intelex", "onnxruntime", "skl2onnx")
_LEVELS = (2, 3, 5, 8, 12, 20, 50, 120)


class Case(NamedTuple):
    rows: int
    columns: int
    classes: int = 2
    mixed: bool = False

    def __str__(self) -> str:
        kind = ", mixed types" * self.mixed + f", {self.classes} classes" * (self.classes > 2)
        return f"{self.rows:,} x {self.columns}{kind}"

    def make(self) -> tuple[Sample, Features]:
        """Training rows with 5% of labels drawn at random, and fresh rows to score."""
        values, target = make_classification(
            self.rows + FRESH_ROWS,
            self.columns,
            n_informative=max(8, self.columns // 10),
            n_classes=self.classes,
            flip_y=0.05,
            random_state=1,
        )
        columns = [Column(f"x{position}") for position in range(self.columns)]
        for position, count in enumerate(_LEVELS if self.mixed else ()):
            bands = values[:, position].argsort().argsort() * count // len(values)
            values[:, position] = np.random.default_rng(position).permutation(count)[bands]
            columns[position] = Column(f"x{position}", "category", tuple(map(str, range(count))))
        known, fresh = (
            Features(tuple(columns), np.ascontiguousarray(part))
            for part in np.split(values, [self.rows])
        )
        return Sample(known, target[: self.rows], tuple(map(str, range(self.classes)))), fresh


def as_frame(sample: Sample) -> pl.DataFrame:
    """The rows as a user would upload them, with the classes in `y`."""
    frame = pl.from_numpy(sample.features.values, sample.features.names)
    categories = [column.name for column in sample.features.columns if column.levels]
    labels = (pl.format("level-{}", pl.col(name).cast(int)).alias(name) for name in categories)
    return frame.with_columns(*labels, y=sample.target)


def time_peers(work: str, sample: Sample, fresh: Features) -> Any:
    script = Path(__file__).with_name("peers") / "forests.py"
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder) / "table.npz"
        np.savez(table, values=sample.features.values, target=sample.target, fresh=fresh.values)
        return json.loads(subprocess.check_output([peer_python(*_PEERS), script, work, table]))
