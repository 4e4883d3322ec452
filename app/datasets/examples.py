"""The datasets that every server has. They live in the program, so no database can lack them."""

import csv
import hashlib
import io
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from app.core.settings import Settings
from app.datasets.columns import WholeColumns
from app.datasets.parts import Part
from app.datasets.tables import DatasetRow
from app.reading.formats import delimited
from app.reading.options import ReadOptions
from app.reading.profile.summary import profile

# Mitchell, Machine Learning (1997), table 3.2, after Quinlan (1986).
_PLAY_TENNIS = """\
Outlook,Temperature,Humidity,Wind,PlayTennis
Sunny,Hot,High,Weak,No
Sunny,Hot,High,Strong,No
Overcast,Hot,High,Weak,Yes
Rain,Mild,High,Weak,Yes
Rain,Cool,Normal,Weak,Yes
Rain,Cool,Normal,Strong,No
Overcast,Cool,Normal,Strong,Yes
Sunny,Mild,High,Weak,No
Sunny,Cool,Normal,Weak,Yes
Rain,Mild,Normal,Weak,Yes
Sunny,Mild,Normal,Strong,Yes
Overcast,Mild,High,Strong,Yes
Overcast,Hot,Normal,Weak,Yes
Rain,Mild,High,Strong,No
"""


def _from_scikit_learn(file_name: str, names: list[str]) -> str:
    """Read the packaged file itself: importing `sklearn.datasets` takes longer than a small job."""
    package = find_spec("sklearn")
    assert package
    assert package.origin
    path = Path(package.origin).parent / "datasets" / "data" / file_name
    heading, *rows = path.read_text("ascii").splitlines()
    classes = heading.split(",")[2:]
    labelled = [f"{row[:-1]}{classes[int(row[-1])]}" for row in rows]
    return "\n".join([",".join(names), *labelled, ""])


def _breast_cancer() -> str:
    """Wolberg, Street and Mangasarian (1995), Breast Cancer Wisconsin (Diagnostic)."""
    measures = (
        *("radius", "texture", "perimeter", "area", "smoothness", "compactness", "concavity"),
        *("concave points", "symmetry", "fractal dimension"),
    )
    names = [form.format(m) for form in ("mean {}", "{} error", "worst {}") for m in measures]
    return _from_scikit_learn("breast_cancer.csv", [*names, "diagnosis"])


def median_tumour() -> dict[str, float]:
    """A row for the prefilled requests."""
    *columns, _ = zip(*csv.reader(_breast_cancer().splitlines()), strict=True)
    return {name: median(map(float, cells)) for name, *cells in columns}


def _iris() -> str:
    """Anderson (1935) and Fisher (1936), with R's values and names."""
    names = ["Sepal.Length", "Sepal.Width", "Petal.Length", "Petal.Width", "Species"]
    return _from_scikit_learn("iris.csv", names)


EXAMPLES: dict[str, Callable[[], str]] = {
    "example-breast-cancer": _breast_cancer,
    "example-iris": _iris,
    "example-play-tennis": lambda: _PLAY_TENNIS,
}


@dataclass(frozen=True)
class Example:
    dataset: DatasetRow
    part: Part


@cache
def example(dataset_id: str) -> Example:
    text, options = EXAMPLES[dataset_id](), ReadOptions(delimiter=",")
    content = text.encode()
    source = delimited.read(io.StringIO(text), options, Settings.model_construct())
    [chunk] = source.chunks
    part = Part.of(chunk)
    found = profile(source, WholeColumns([part]), len(chunk), options)
    dataset = DatasetRow(
        id=dataset_id,
        name=dataset_id.removeprefix("example-"),
        rows=len(chunk),
        size=len(content),
        sha256=hashlib.sha256(content).hexdigest(),
        columns=found.columns,
        reading=found.reading,
        warnings=found.warnings,
        parts=[[dataset_id, len(chunk)]],
        created_at=datetime.fromtimestamp(0, UTC),
        created_by="oddsmith",
    )
    return Example(dataset, part)
