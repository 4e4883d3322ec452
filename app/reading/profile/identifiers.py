"""Tells the columns that name rows from those that describe them."""

import re

from app.reading.profile.inference import InferredColumn

_ID_NAME = re.compile(
    r"(?i:(?:.*[\W_])?(?:id|uuid|guid|key)|id[\W_].*|index|idx|row\W?_?(?:names?|no|num(?:ber)?)?"
    r"|no\.?|nr\.?|#|unnamed: \d+|__index_level_\d+__)|.*[a-z](?:Id|ID)"
)
#: These may also name counts, but a count repeats.
_SERIAL_NAME = re.compile(
    r"(?i:.*[\W_](?:no|nr|nbr|num|number)\.?|.*#|serial)|.*[a-z](?:No|Nr|Num|Number)"
)
_PAST_ANY_YEAR = 3000


def is_identifier(name: str, finding: InferredColumn, rows: int, width: int) -> bool:
    distinct = finding.facts["distinct"]
    if _ID_NAME.fullmatch(name) and (finding.type == "category" or finding.facts.get("whole")):
        return distinct > max(1, rows / 2)
    if finding.type == "category" and finding.stray is None:
        return rows >= 20 and distinct >= 0.95 * rows
    return (finding.is_counter or _is_serial(name, finding, rows)) and rows >= 50 and width > 2


def _is_serial(name: str, finding: InferredColumn, rows: int) -> bool:
    """Whole numbers that never repeat: named so, or closer than measurements could lie."""
    facts = finding.facts
    if not facts.get("whole") or facts["distinct"] < rows:
        return False
    is_dense = facts["min"] > _PAST_ANY_YEAR and facts["max"] - facts["min"] < 2 * rows
    return bool(is_dense or _SERIAL_NAME.fullmatch(name))
