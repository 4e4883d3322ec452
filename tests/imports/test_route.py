import uuid

import lightgbm
import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score

from tests.support.codes import assert_refused, assert_warned
from tests.support.server import checked


def send(api, content, name=None, **params):
    name = name or f"m{uuid.uuid4().hex[:12]}"
    return api.post(f"/models/{name}/imports", content=content, params={"wait": 60, **params})


def imported(api, content, name=None, **params):
    result = checked(send(api, content, name, **params))["result"]
    return f"/models/{result['model']}/versions/{result['version']}", result


@pytest.fixture(scope="module")
def tumours():
    frame = load_breast_cancer(as_frame=True).frame.sample(frac=1, random_state=0)
    train, test = frame[:350], frame[350:]
    fitted = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1)
    fitted.fit(train.drop(columns="target"), train.target)
    expected = fitted.predict_proba(test.drop(columns="target"))[:, 1]
    return fitted.booster_.model_to_string(), test, expected


def test_a_dataset_gives_a_report_and_the_spaces_in_names(each_api, tumours):
    text, test, expected = tumours
    version, result = imported(each_api, text, dataset=each_api.upload(test), target="target")
    assert result["aliases"] == ["production"]
    assert result["metrics"]["auc"] == pytest.approx(roc_auc_score(test.target, expected))
    assert_warned(result, "training_rows_unknown", "fitted elsewhere")
    answer = each_api.predict(version, test.to_dict("records"))
    ours = [row["probabilities"]["1"] for row in answer["predictions"]]
    np.testing.assert_allclose(ours, expected, atol=1e-12)


def test_a_pickle_is_refused(api):
    assert_refused(send(api, b"\x80\x04K\x01."), 415, "unsupported_format", "pickle")
