"""Tells a column of ids by its name."""

import re
from collections.abc import Mapping
from typing import Any

from app.datasets.words import words_of

#: What is measured more than once. Alone, such a word names an id.
_UNIT = (
    "subj(ect)?|pat(ient)?|participant|person|individual|respondent|child|student|employee"
    "|user|customer|client|member|account|borrower|household|family|speaker|author|player"
    "|firm|company|shop|store|animal|chick|rat|mouse|pig|cow|dog|plant|tree|herd|litter|cluster"
)
#: Alone, these may be counts or plain categories.
_THING = (
    "pt|hh|case|cust|sub|usubj|study|item|movie|product|session|device|loan|school|class|teacher"
    "|town|site|cent(er|re)|clinic|hosp(ital)?|doctor|provider|mother|mom|fam|pair|twin|policy"
    "|card|merchant|order|invoice"
)
_SUFFIX = "id|no|nr|nbr|number|code|key"
_ID_NAME = re.compile(
    rf"(.* )?(id|uuid|guid)( \d+)?|id .*|({_UNIT}) ?({_SUFFIX}|num|name)?|({_THING}) ?({_SUFFIX})"
    r"|[psu]id|id(no|num|code)|mrn"
)
#: With fewer values, an id is more likely the code of a category.
_MANY_IDS = 10
_MANY_CODES = 20


def holds_ids(column: Mapping[str, Any]) -> bool:
    """Whether a profile's column is named like an id, and has many values that could be one."""
    words = words_of(column["name"])
    return (
        column["distinct"] >= (_MANY_IDS if len(words) == 1 else _MANY_CODES)
        and (column["type"] in ("category", "text") or column.get("whole", False))
        and _ID_NAME.fullmatch(" ".join(words)) is not None
    )
