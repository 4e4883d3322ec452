import pytest

from tests.support.codes import assert_refused

SCORES = {"dataset": "example-iris", "candidates": [{"column": "Sepal.Length"}]}
REFUSALS = {
    "target_required": ({}, "in `target`"),
    "two_classes_needed": ({"target": "Species"}, "'Species' has 3"),
    "wrong_type": (
        {"dataset": "example-play-tennis", "target": "Wind", "candidates": [{"column": "Outlook"}]},
        "'Outlook' must hold numbers",
    ),
}


def evaluate(api, **request):
    return api.post("/evaluations?wait=120", json=SCORES | request)


@pytest.mark.parametrize("code", REFUSALS)
def test_scores_that_cannot_be_judged_are_refused(api, code):
    request, cause = REFUSALS[code]
    assert_refused(evaluate(api, **request), 422, code, cause)


def test_scores_need_a_target_with_values(api):
    dataset = api.upload("score,y\n0.1,\n0.9,\n")
    reply = evaluate(api, dataset=dataset, target="y", candidates=[{"column": "score"}])
    assert_refused(reply, 422, "no_labels", "nothing to judge the scores by")


def test_versions_of_other_classes_are_not_compared(api):
    targets = {"of-play": "PlayTennis", "of-wind": "Wind"}
    for model, target in targets.items():
        api.train("example-play-tennis", target, "naive_bayes", model)
    candidates = [{"model": model} for model in targets]
    reply = evaluate(api, dataset="example-play-tennis", target="Wind", candidates=candidates)
    assert_refused(reply, 422, "classes_differ", "of-wind")
