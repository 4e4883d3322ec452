import asyncio
import json
from types import SimpleNamespace

import pytest

from app.errors import TooBusy, TooLarge
from app.prediction.call import Call, NotInline
from app.prediction.codec import predict
from app.prediction.helper import MAX_WAITING_BODIES, Helper
from app.settings import Settings

SMALL_LIMIT = Settings(max_prediction_bytes=1000)


def call(rows, settings, **options):
    body = json.dumps({"rows": [{"n": 1, "c": "a"}] * rows, **options}).encode()
    return Call(body, {}, b"", settings)


def test_a_reply_too_large_to_hold_is_refused(predictor):
    assert sum(predict(predictor, call(250, SMALL_LIMIT)).rows_by_class.values()) == 250
    for request in (call(251, SMALL_LIMIT), call(126, SMALL_LIMIT, explain=True)):
        with pytest.raises(TooLarge, match="limit is 500"):
            predict(predictor, request)


def test_slow_work_is_kept_off_the_event_loop(predictor, monkeypatch):
    monkeypatch.setattr(predictor, "seconds_per_row", 0.001)
    assert sum(predict(predictor, call(20, Settings())).rows_by_class.values()) == 20
    for request in (call(30, Settings()), call(20, Settings(), explain=True)):
        with pytest.raises(NotInline):
            predict(predictor, request)


def test_waiting_bodies_are_bounded_and_their_room_is_given_back(predictor, monkeypatch):
    helper, request = Helper(SimpleNamespace(settings=SMALL_LIMIT)), call(1, SMALL_LIMIT)
    monkeypatch.setattr(helper, "_exchange", lambda *_: "answered")

    async def crowd():
        asks = [helper.answer(predict, predictor, request, [bytes(1000)]) for _ in range(10)]
        return await asyncio.gather(*asks, return_exceptions=True)

    for _ in range(2):
        outcomes = asyncio.run(crowd())
        assert outcomes[:MAX_WAITING_BODIES] == ["answered"] * MAX_WAITING_BODIES
        assert {type(outcome) for outcome in outcomes[MAX_WAITING_BODIES:]} == {TooBusy}
