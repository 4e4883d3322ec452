"""An alias's canary and shadow, as the registry keeps them."""

from tests.registry.making import failure
from tests.support.codes import assert_refused, assert_warned
from tests.support.server import checked


def test_they_are_shown_recorded_and_kept_from_deletion(each_model):
    model, api = each_model, each_model.api
    model.train(), model.rethreshold(), model.rethreshold()
    asked = {"version": 1, "canary": {"version": 2, "share": 0.1}, "shadow": 3}
    reply = checked(model.point("production", **asked | {"shadow": "latest"}))
    for shown in (reply, model.history()[-1], api.read(f"{model.path}/aliases/production")):
        assert shown.items() >= asked.items()
    described = api.read(model.path)
    assert described["canaries"] == {"production": asked["canary"]}
    assert (described["shadows"], described["aliases"]) == ({"production": 3}, {"production": 1})
    for version, part in ((2, "canary"), (3, "shadow")):
        refusal = api.delete(f"{model.path}/versions/{version}")
        assert_refused(refusal, 409, "version_in_use", part)

    assert_warned(model.rethreshold(alias="production"), "canary_ended", "Version 2")
    assert (model.history()[-1]["canary"], model.history()[-1]["shadow"]) == (None, 3)
    assert checked(model.point("production", 4))["shadow"] is None
    for version in (2, 3):
        assert api.delete(f"{model.path}/versions/{version}").status_code == 204


def test_a_canary_must_take_the_same_requests_and_pass_the_gate_to_grow(model):
    model.train(), model.rethreshold(), model.train(features=["debt", "age"])

    def canary(version, share, **more):
        return model.point("production", 1, canary={"version": version, "share": share}, **more)

    assert_refused(canary(3, 0.1, force=True), 409, "breaking_change", "['age']")
    assert_warned(checked(model.point("production", 1, shadow=3)), "shadow_differs", "['age']")
    assert failure(canary(1, 0.1)) == (422, "invalid_option")
    assert failure(model.point("production", 1, shadow=1)) == (422, "invalid_option")
    assert failure(canary(9, 0.1)) == (404, "version_not_found")
    assert [canary(2, share).status_code for share in (-0.1, 1.1, "0.1", True)] == [422] * 4

    checked(model.gate(min={"auc": 0.999}))
    assert failure(canary(2, 0.2)) == (409, "gate_failed")
    assert checked(canary(2, 0.2, force=True))["forced"]
    assert [canary(2, share).status_code for share in (0.2, 0.1, 0.2)] == [200, 200, 409]
    assert failure(model.point("production", 2)) == (409, "gate_failed")
