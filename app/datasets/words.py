"""The words of a column's name or a class's label, from which defaults are guessed."""

import re

_WORD = re.compile(r"[A-Z]{2,}(?![a-z]{2})|[^\W\d_][^\W\d_A-Z]*|\d+")


def words_of(name: str) -> list[str]:
    """In lower case.

    >>> words_of("patientID"), words_of("USUBJID"), words_of("Not_fraud 2")
    (['patient', 'id'], ['usubjid'], ['not', 'fraud', '2'])
    """
    return [word.casefold() for word in _WORD.findall(name)]
