"""Which of a category's spellings are one level, and which marks in it are levels at all."""

from collections.abc import Iterable, Mapping

import polars as pl

from models.core.labels import (
    SPREADSHEET_ERRORS,
    TRUTHS,
    USUAL_MARKS,
    label_of,
    loose_key,
    normalized,
)
from models.data.encoder import MAX_LEVELS

#: The marks that are also an ordinary answer, as in None, Mild and Severe.
WORD_MARKS = frozenset({"None", "none", "NONE"})


def spellings_among(counts: pl.DataFrame) -> dict[str, str]:
    """The level of each `value` that needs one other than its usual spelling."""
    return _codes_apart(counts["value"]) | _words_together(counts)


def _codes_apart(texts: pl.Series) -> dict[str, str]:
    """`714.0` is `714`, unless the column has both: then they are two codes."""
    with_zeros = texts.filter(texts.str.contains(r"^-?[0-9]+\.0+$"))
    if with_zeros.is_empty():
        return {}
    wholes = pl.Series([label_of(text) for text in with_zeros])
    is_twin = wholes.is_in(texts.implode()) | wholes.is_duplicated()
    return {text: text for text in with_zeros.filter(is_twin)}


def _words_together(counts: pl.DataFrame) -> dict[str, str]:
    """`Male`, `male` and `MALE` are the commonest of them. Codes such as `Aa` and `aa` differ."""
    if len(counts) > MAX_LEVELS or len(set(map(str.lower, counts["value"]))) == len(counts):
        return {}
    alike: dict[str, list[str]] = {}
    for text in counts.sort("count", descending=True, maintain_order=True)["value"]:
        alike.setdefault(text.lower(), []).append(text)
    return {
        text: texts[0]
        for word, texts in alike.items()
        if word not in ("true", "false") and _are_one_word(word, texts, alike)
        for text in texts[1:]
    }


def _are_one_word(word: str, texts: list[str], words: Iterable[str]) -> bool:
    if word in TRUTHS and (len(word) > 1 or are_yes_and_no(words)):
        return True
    capitalized = {word.capitalize(), word.title()}
    return (
        len(word) > 2
        and word.replace(" ", "").replace("-", "").isalpha()
        and not capitalized.isdisjoint(texts)
        and capitalized.union([word, word.upper()]).issuperset(texts)
    )


def are_yes_and_no(levels: Iterable[str]) -> bool:
    return {TRUTHS.get(loose_key(level)) for level in levels} == {True, False}


def weigh_marks(
    counts: Mapping[str, int], blanks: int, rows: int, most_gaps: int
) -> tuple[set[str], set[str]]:
    """Of a category's marks that are gaps among numbers: those that are levels, and those in doubt.

    A file has one way to write a gap, so beside blanks a mark means something else. So may one
    that is far commoner than the `most_gaps` in any column of numbers.
    """
    marks = set(counts).difference(SPREADSHEET_ERRORS)
    if blanks:
        return marks, set()
    common = {mark for mark in marks if counts[mark] > max(rows / 10, 3 * most_gaps)}
    levels = WORD_MARKS & (marks if marks - WORD_MARKS else common)
    return set(levels), (common | (marks & WORD_MARKS)) - levels


def doubtful_class(levels: pl.Series | None, doubts: set[str]) -> str | None:
    """A mark that, were the column a target, could be either a class or a row with no label.

    It is a level though it is no usual answer, or one of the `doubts` though it is.
    """
    if levels is None:
        return None
    is_mark = levels.is_in(USUAL_MARKS)
    kept, others = set(levels.filter(is_mark)), levels.filter(~is_mark)
    if not (kept or doubts) or are_yes_and_no(others):
        return min(kept - WORD_MARKS, default=None)
    # Among codes such as EU and APAC, NA is one more.
    answers = WORD_MARKS | {"NA"} if others.str.contains("^[A-Z]{2,5}$").all() else WORD_MARKS
    return min((kept - answers) | (doubts & answers), default=None)


def spelt_alike(levels: Iterable[str]) -> tuple[str, ...]:
    seen: dict[str, str] = {}
    for level in levels:
        first = seen.setdefault(normalized(level, "NFKC").casefold().rstrip("."), level)
        if first != level:
            return first, level
    return ()
