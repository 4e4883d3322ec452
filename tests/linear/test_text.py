import unicodedata
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.data.text import MAX_TOKEN_LENGTH, tokenize
from models.data.vocabulary import Texts, Vocabulary
from tests.support.linear import fitted_probabilities, sample_of


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Call NOW, win $500!", ["call", "now", "win", "$", "500"]),
        ("£5 🎉🎉", ["£", "5", "🎉", "🎉"]),
        ("Straße ΟΔΟΣ", ["strasse", "οδοσ"]),
        ("\uff26\uff32\uff25\uff25 f\u200dr\xadee", ["free", "free"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("தமிழ் மொழி", ["தமிழ்", "மொழி"]),
        ("مَرْحَبًا بك", ["مَرْحَبًا", "بك"]),
        ("免费奖。好", ["免费", "费奖", "免", "费", "奖", "好"]),
        ("iPhoneを買う", ["iphone", "を買", "買う", "買"]),
        ("ง่ายดี", ["ง่า", "าย", "ยดี"]),
        ("무료 상품", ["무료", "상품"]),
        ("\x00\ud800 ...", []),
    ],
)
def test_tokens(text, tokens):
    assert tokenize(text) == tokens


@given(st.text(st.characters(max_codepoint=127)))
def test_ascii_is_read_alike_with_and_without_other_characters(text):
    assert tokenize(f"{text} é") == [*tokenize(text), "é"]


@given(st.text("aéñÅệ한글がぎй ", max_size=20))
def test_composed_and_decomposed_spellings_agree(text):
    assert tokenize(unicodedata.normalize("NFD", text)) == tokenize(text)


@pytest.mark.parametrize("text", ["a" * 10_000, "é" * 10_000, "a" + "\u0301\u0316" * 100_000])
def test_tokens_are_short(text):
    assert 0 < max(map(len, tokenize(text))) <= MAX_TOKEN_LENGTH


def assert_counted_as_tokenized(texts, keep=slice(None)):
    words = sorted({token for text in texts for token in tokenize(text)})[keep]
    counted, known = Vocabulary(words).count(Texts.of(texts)), set(words)
    for text, start, end in zip(texts, counted.starts, counted.starts[1:], strict=False):
        found = zip(counted.indices[start:end], counted.counts[start:end], strict=True)
        expected = Counter(token for token in tokenize(text) if token in known)
        assert [(words[index], count) for index, count in found] == list(expected.items())


@given(st.lists(st.text() | st.text("aB_$ .é免") | st.sampled_from(["a" * 130, "é" * 130])))
def test_a_vocabulary_counts_the_tokens_that_it_knows(texts):
    assert_counted_as_tokenized(texts)
    assert_counted_as_tokenized(texts, keep=slice(None, None, 2))


def test_every_character_is_counted_as_it_is_tokenized():
    characters = [chr(code) for code in range(0x20000)]
    assert_counted_as_tokenized(
        ["x".join(characters[at : at + 64]) for at in range(0, 0x20000, 64)]
    )


def test_using_the_matrix_leaves_the_counts_with_their_words():
    words = Vocabulary(["a", "b"]).count(Texts.of(["b b a"]))
    words.matrix().sum_duplicates()
    assert words.matrix().toarray().tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("prize", "meeting", "fillers"),
    [
        ("免费奖品", "明天开会", ["你好", "请注意", "我们有", "今天的"]),
        ("รางวัลฟรี", "ประชุมงาน", ["สวัสดี", "วันนี้", "เรามี", "ขอบคุณ"]),
    ],
)
def test_a_phrase_is_learned_from_unspaced_sentences(prize, meeting, fillers):
    texts = [a + phrase + b for a in fillers for b in fillers for phrase in (meeting, prize)]
    sample = sample_of({"text": texts}, [0, 1] * 16, kinds={"text": "text"})
    assert (fitted_probabilities(sample)[range(32), sample.target] > 0.9).all()
