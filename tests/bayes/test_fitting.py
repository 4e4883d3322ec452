"""Counts, words and awkward cells, against scikit-learn and hand arithmetic."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, MultinomialNB

from models.core.errors import BadInput
from models.data.encoder import Encoder
from models.families.naive_bayes import NaiveBayes
from models.family import Context
from tests.support.frames import fit, rows_of

RANDOM = np.random.default_rng(0)
Y = np.arange(90) % 3
COUNTS = RANDOM.poisson(RANDOM.uniform(0.1, 1.5, (3, 6))[Y])
WEIGHTS = RANDOM.uniform(0.5, 3, 90)
WORDS = np.array(["apple", "bread", "cheese", "dates", "eggs", "figs"])
TEXTS = [" ".join(WORDS.repeat(row)) for row in COUNTS]
PEERS = {"multinomial": MultinomialNB, "bernoulli": BernoulliNB}


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("kind", PEERS)
def test_numbers_as_counts_match_scikit_learn(kind, weights):
    ours = NaiveBayes(numbers=kind, laplace=0.5).fit(COUNTS, Y, weights)
    theirs = PEERS[kind](alpha=0.5).fit(COUNTS, Y, weights)
    assert_allclose(ours.predict_proba(COUNTS), theirs.predict_proba(COUNTS), rtol=1e-10)


@pytest.mark.parametrize("kind", PEERS)
def test_text_beside_a_number_and_a_category_matches_scikit_learn(kind):
    sizes, codes = np.random.default_rng(1).normal(Y, 1), COUNTS[:, :1].clip(max=2)
    frame = pd.DataFrame({"text": TEXTS, "size": sizes, "code": WORDS[codes[:, 0]], "y": Y})
    counts = CountVectorizer().fit_transform(TEXTS)
    normals = stats.norm(
        *np.transpose([(sizes[k == Y].mean(), sizes[k == Y].std(ddof=1)) for k in range(3)])
    )
    logs = PEERS[kind]().fit(counts, Y).predict_joint_log_proba(counts)
    logs += CategoricalNB().fit(codes, Y).predict_joint_log_proba(codes) - np.log(1 / 3)
    logs += normals.logpdf(sizes[:, None])

    fitted = fit(NaiveBayes(text=kind), frame)
    assert_allclose(fitted.predict(frame), special.softmax(logs, axis=1), rtol=1e-10)
    working = [row["classes"].values() for row in fitted.explain(frame, 0).details]
    assert_allclose([[own["log_product"] for own in row] for row in working], logs)
    kinds = {"size": "gaussian", "code": "categorical", "text": kind}
    assert fitted.summary()["distributions"] == kinds


@pytest.mark.parametrize("kind", ["gaussian", "bernoulli"])
def test_a_missing_cell_or_an_unseen_level_leaves_its_column_out(kind):
    frame = pd.DataFrame(
        {"a": COUNTS[:, 0], "b": COUNTS[:, 1], "code": WORDS[Y + COUNTS[:, 2] % 2]}
    )
    frame["y"] = Y
    family, rows = NaiveBayes(numbers=kind), frame.assign(b=np.nan, code=["new", None] * 45)
    fitted = fit(family, frame)
    assert_allclose(fitted.predict(rows), fit(family, frame[["a", "y"]]).predict(rows))
    assert list(fitted.explain(rows, 0).details[0]["classes"]["0"]["likelihoods"]) == ["a"]


def test_a_row_impossible_in_every_class_is_decided_by_its_other_columns():
    frame = pd.DataFrame({"p": list("aaaabbbb"), "q": list("ccccdddd"), "r": list("eeefefff")})
    fitted = fit(NaiveBayes(laplace=0), frame.assign(y=[0] * 4 + [1] * 4))
    row = pd.DataFrame({"p": ["a"], "q": ["d"], "r": ["e"]})
    assert_allclose(fitted.predict(row), [[0.75, 0.25]])
    working = fitted.explain(row, 1).details[0]["classes"]["0"]
    assert (working["likelihoods"]["q"], working["product"]) == (0, 0)


def test_a_class_with_no_spread_borrows_from_the_others():
    frame = pd.DataFrame({"x": [0.1, 0.1, 0.1, 1, 3, 5], "flat": 0.7, "y": list("aaabbb")})
    fitted = fit(NaiveBayes(), frame)
    pooled, share = 8 / 4, 1 / 3
    expected = {"mean": 0.1, "sd": np.sqrt(share * pooled)}
    assert fitted.summary()["tables"]["x"]["a"] == pytest.approx(expected)
    assert "`x`" in fitted.warnings["variance_borrowed"]
    assert "`flat`" in fitted.warnings["constant_terms"]


def test_a_column_that_a_class_never_has_gets_the_overall_distribution():
    frame = pd.DataFrame({"x": [None, None, 1, 3, 5, 7], "y": list("aabbcc")})
    expected = {"mean": 4, "sd": np.std([1, 3, 5, 7], ddof=1)}
    assert fit(NaiveBayes(), frame).summary()["tables"]["x"]["a"] == pytest.approx(expected)


def test_priors_replace_the_class_shares():
    priors = {"0": 0.6, "1": 0.3, "2": 0.1}
    ours = NaiveBayes(numbers="multinomial", priors=priors).fit(COUNTS, Y)
    theirs = MultinomialNB(class_prior=list(priors.values())).fit(COUNTS, Y)
    assert_allclose(ours.predict_proba(COUNTS), theirs.predict_proba(COUNTS), rtol=1e-10)


def test_telling_words_by_hand():
    frame = pd.DataFrame({"text": ["win win now", "lunch now"], "y": ["spam", "ham"]})
    (win,) = fit(NaiveBayes(), frame).summary()["telling_words"]["text"]["spam"]
    expected = {"word": "win", "count": 2, "probability": 3 / 6, "log_ratio": np.log(3 / 6 * 5)}
    assert win == pytest.approx(expected)


def test_negative_counts_are_refused_by_name():
    with pytest.raises(BadInput, match="`x1` has negative values"):
        NaiveBayes(numbers="multinomial").fit([[1, 2], [3, -1]], [0, 1])


def test_a_missing_bernoulli_text_is_left_out_but_an_empty_one_is_not():
    frame = pd.DataFrame({"text": ["win", "win", None, "tea", "win", "?"], "y": list("aaabbb")})
    rows = rows_of(frame)
    sample = rows.encoded(Encoder.learn(rows.table))
    sample.features.words = sample.features.words._replace(missing=frame[["text"]].isna().values)
    scorer = NaiveBayes(text="bernoulli").learn(sample, Context()).scorer
    # Class a has two texts and class b three; `?` has neither `tea` nor `win`.
    empty = np.array([3 / 4 * 1 / 4, 3 / 5 * 3 / 5])
    assert_allclose(scorer.predict(sample.features)[[2, 5]], [[0.5, 0.5], empty / empty.sum()])
    parts = scorer.explain(sample.features, np.zeros(6, np.int64), sample.classes)
    assert_allclose(parts.contributions[[2, 5], 0], [0, np.log(empty[0] / empty[1])])


def test_a_missing_bernoulli_text_is_left_out_over_http(api):
    frame = pd.DataFrame({"text": [None] * 6 + TEXTS[6:], "size": WEIGHTS + Y, "y": Y})
    dataset, algorithm = api.upload(frame), {"name": "naive_bayes", "text": "bernoulli"}
    with_text = api.train(dataset, "y", algorithm, types={"text": "text"})
    without = api.train(dataset, "y", algorithm, features=["size"])
    rows = [{"text": None, "size": 2.5}]
    expected = pytest.approx(api.predict(without, rows)["predictions"][0]["probabilities"])
    from_file = api.post(f"{with_text}/predict", content="text,size\n,2.5\n").json()
    for reply in api.predict(with_text, rows), from_file:
        assert reply["predictions"][0]["probabilities"] == expected
