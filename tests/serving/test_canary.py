"""A canary answers its share of an alias's requests, by every door and on every replica."""

import numpy as np
import pytest
from scipy.stats import binomtest

from app.core.runtime import Runtime
from app.core.settings import Settings
from app.serving.cache import ModelCache, Split
from tests.support.loans import ROW, Trained, loans, risks
from tests.support.server import Server, checked, eventually

KEYS = [f"customer-{number}" for number in range(60)]
MATRIX = {"inputs": [{"name": "x", "shape": [1, 2], "datatype": "FP64", "data": [40000, 1500]}]}


@pytest.fixture(scope="module")
def name(api):
    """Version 2 reads only the second of version 1's columns."""
    dataset = api.upload(loans()[["income", "balance", "default"]])
    model = Trained(api.train(dataset, "default", "logistic")).name
    for _ in range(2):
        api.train(dataset, "default", "logistic", model, features=["balance"])
    return model


def set_canary(api, name, share, alias="production"):
    body = {"version": 1, "canary": {"version": 2, "share": share}, "shadow": 3}
    checked(api.put(f"/models/{name}/aliases/{alias}", json=body))


def by_socket(api, name, headers):
    reply = api.post(f"/models/{name}/predict", json={"rows": [ROW]}, headers=headers)
    return checked(reply)["version"]


def by_gateway(api, name, headers):
    chunked = iter([b'[{"balance": 1500,', b' "income": 40000}]'])
    return checked(api.post(f"/models/{name}/predict", content=chunked, headers=headers))["version"]


def as_file(api, name, headers):
    """It starts on the socket, and is offloaded."""
    reply = api.post(f"/models/{name}/predict?format=csv", json=[ROW], headers=headers)
    return int(reply.headers["Oddsmith-Version"])


def by_v2(api, name, headers):
    reply = api.post(f"{api.url}/v2/models/{name}/infer", json=MATRIX, headers=headers)
    return int(checked(reply)["model_version"])


def sides(api, name, door=by_socket):
    return [door(api, name, {"Oddsmith-Routing-Key": key}) for key in KEYS]


def test_a_key_keeps_its_side_by_every_door_and_replica_as_the_share_grows(sqlite_server, name):
    api = sqlite_server.api
    with Server("--no-worker", data_dir=sqlite_server.data_dir) as other:
        set_canary(api, name, 0.3)
        few = sides(api, name)
        assert set(few) == {1, 2}
        for door in (by_gateway, as_file, by_v2):
            assert sides(api, name, door) == few
        eventually(lambda: sides(other.api, name) == few)
        set_canary(api, name, 0.8)
        assert (np.array(sides(api, name)) >= few).all()
        checked(api.put(f"/models/{name}/aliases/production", json={"version": 1}))
        assert set(sides(api, name)) == {1}
        eventually(lambda: set(sides(other.api, name)) == {1})


@pytest.mark.parametrize("has_keys", [False, True])
def test_the_share_is_the_one_asked_for(api, name, has_keys):
    set_canary(api, name, 0.25)
    headers = [{"Oddsmith-Routing-Key": str(n)} if has_keys else {} for n in range(400)]
    answered = [by_socket(api, name, each) for each in headers]
    assert set(answered) == {1, 2}
    assert binomtest(answered.count(2), len(answered), 0.25).pvalue > 1e-7


def test_only_requests_to_that_alias_meet_it_and_a_matrix_keeps_its_meaning(api, name):
    set_canary(api, name, 0)
    set_canary(api, name, 1, alias="beta")
    asked = {
        v: api.predict(f"/models/{name}/versions/{v}", [ROW]) for v in (1, 2, "beta", "production")
    }
    assert [reply["version"] for reply in asked.values()] == [1, 2, 2, 1]
    reply = checked(api.post(f"{api.url}/v2/models/{name}/versions/beta/infer", json=MATRIX))
    outputs = {output["name"]: output["data"] for output in reply["outputs"]}
    assert outputs["predict_proba"][1:] == pytest.approx(risks(asked[2]))


def test_the_cache_knows_the_shadow_before_any_version_is_loaded(sqlite_server, name):
    set_canary(sqlite_server.api, name, 0.5)
    runtime = Runtime(Settings(data_dir=sqlite_server.data_dir, database_url=None))
    cache = ModelCache(runtime)
    runtime.changes.poll()
    assert cache.splits[name, "production"] == Split(main=1, canary=2, share=0.5, shadow=3)
