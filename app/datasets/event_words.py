"""Which of two labels names the event that a model is to find."""

import re
from collections.abc import Sequence

from app.datasets.words import words_of
from models.core.labels import loose_key

#: Labels that mean something only as a pair: the negative, then the positive.
_PAIRS = (("n", "y"), ("f", "t"), ("0", "1"), ("-1", "1"), ("-1", "+1"), ("-", "+"))

_EVENT = re.compile(
    "yes|true|pos(itive)?|presen(t|ce)|event|case"
    "|dead|deaths?|died?|dies|deceased|killed|fatal(ity)?"
    "|malignan(t|cy)|cancer(ous)?|tumou?r|diseased?|sick|ill|infect(ed|ion)|relapsed?"
    "|recurr(ed|ence)|readmitted|abnormal|anomal(y|ous)|defect(ive)?|faulty?"
    "|bad|poor|default(ed|er)?|delinquent|bankrupt(cy)?|chargeoff|charged"
    "|fraud(ulent)?|spam|phishing|scam|fake|malicious|malware|attack|toxic|poisonous"
    "|churn(ed|er)?|attrit(ed|ion)|exited|cancell?ed"
)
_NON_EVENT = re.compile(
    "alive|live[ds]?|living|surviv(ed?|or|al)|censored|benign|healthy|normal|controls?"
    "|good|ok(ay)?|paid|repaid|solvent|ham|legit(imate)?|genuine|safe|edible|retained|stayed"
)
_NEGATION = re.compile("no|not|non|none|never|without|free|false|neg(ative)?|absen(t|ce)")
_PREFIX = re.compile("no[nt]?|un|in")


def find_event(classes: Sequence[str]) -> int | None:
    """The place of the label that names the event, or `None` if the words do not tell.

    >>> find_event(["Negative", "Positive"]), find_event(["dead", "alive"])
    (1, 0)
    >>> find_event(["unhealthy", "healthy"]), find_event(["cat", "dog"])
    (0, None)
    """
    keys = [loose_key(label) for label in classes]
    for negative, positive in _PAIRS:
        if set(keys) == {negative, positive}:
            return keys.index(positive)
    first, second = _leaning(classes[0], classes[1]), _leaning(classes[1], classes[0])
    return None if first == second else int(second > first)


def _leaning(label: str, other: str) -> int:
    """1 for an event, -1 for its absence, and 0 for a label that says neither."""
    words = words_of(label)
    meaning = next(filter(None, map(_meaning, words)), 0)
    joined, opposite = "".join(words), "".join(words_of(other))
    if any(map(_NEGATION.fullmatch, words)):
        return -(meaning or 1)
    return meaning or -(joined in (f"non{opposite}", f"not{opposite}"))


def _meaning(word: str) -> int:
    if plain := _plain_meaning(word):
        return plain
    prefix = _PREFIX.match(word)
    return -_plain_meaning(word[prefix.end() :]) if prefix else 0


def _plain_meaning(word: str) -> int:
    return bool(_EVENT.fullmatch(word)) - bool(_NON_EVENT.fullmatch(word))
