"""How long a reply will be, from what is known before its rows are scored."""

from typing import Literal

from app.core.errors import TooLarge
from app.core.settings import Settings
from app.scoring.explanations import Wanted
from app.scoring.file_formats import Format
from app.scoring.predictor import Predictor
from app.scoring.unusual import UnusualCells

#: The usual JSON, the inference protocol's tensors, or a file.
Layout = Literal["predictions", "tensors"] | Format

#: With the punctuation around each.
_NUMBER_BYTES, _ROW_NUMBER_BYTES, _WORD_BYTES, _PREFIX_BYTES = 21, 8, 24, 15


def bytes_of_rows(predictor: Predictor, rows: int, layout: Layout) -> int:
    each = _WORD_BYTES + predictor.longest_label_bytes + _NUMBER_BYTES * predictor.outputs
    if layout in ("predictions", "json"):  # Every row names every class.
        each += predictor.all_labels_bytes
    return rows * each


def bytes_of_explanations(predictor: Predictor, rows: int, layout: Layout, wanted: Wanted) -> int:
    """For the usual JSON, only the least: its reasons and a family's own fields vary by row."""
    if layout == "predictions":
        return rows * wanted.contributions * predictor.all_names_bytes
    numbers = wanted.reasons + wanted.contributions * (len(predictor.explainer.names) + 1)
    each = numbers * _NUMBER_BYTES + wanted.reasons * predictor.longest_name_bytes
    if layout == "json":  # Every row names every column.
        each += (numbers + wanted.reasons) * _PREFIX_BYTES
        each += wanted.contributions * predictor.all_names_bytes
    return rows * each


def bytes_of_warnings(findings: list[UnusualCells], layout: Layout) -> int:
    if layout in ("predictions", "tensors"):
        return sum(len(finding.rows) for finding in findings) * _ROW_NUMBER_BYTES
    return sum(len(f.rows) * (len(f.column.name.encode()) + _WORD_BYTES) for f in findings)


def check_reply_size(size: int, settings: Settings) -> None:
    if size > settings.max_reply_bytes:
        raise TooLarge(
            "reply_too_large",
            f"The reply would be over the limit of {settings.max_reply_bytes:,} bytes "
            "(ODDSMITH_MAX_REPLY_BYTES). Send fewer rows at a time, or use /batches.",
        )
