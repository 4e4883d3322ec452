import asyncio
import json
from types import SimpleNamespace

import pytest

from app.core.errors import TooBusy, TooLarge
from app.core.settings import Settings
from app.prediction.endpoints import predict
from app.scoring.cells import CellReader
from app.serving.call import INLINE_SECONDS, Answer, Call, NeedsOffload, Place
from app.serving.offload import MAX_WAITING_BODIES, Offload
from models.data.encoder import Encoder, Input

ROW = {"n": 1, "c": "a"}
SMALL_LIMIT = Settings(max_prediction_bytes=1000)


def call(rows, settings, **options):
    body = json.dumps({"rows": [ROW] * rows, **options}).encode()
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
        with pytest.raises(NeedsOffload):
            predict(predictor, request)


def test_many_quoted_numbers_are_kept_off_the_event_loop(predictor, monkeypatch):
    def on_loop(cell):
        body = json.dumps({"rows": [[cell, "a"]] * 20_000, "columns": ["n", "c"]}).encode()
        return predict(predictor, Call(body, {}, b"", Settings()))

    monkeypatch.setattr(predictor, "seconds_per_row", 0.0)
    assert sum(on_loop(1).rows_by_class.values()) == 20_000
    with pytest.raises(NeedsOffload):
        on_loop("1")


def test_long_text_is_too_slow_for_the_event_loop_only_beyond_ascii():
    cells = CellReader(Encoder((Input("t", "text", False, ("win",)),)), {})
    quick, slow = (cells.seconds_to_read([[text * 50_000, None]]) for text in ("win", "免费奖"))
    assert quick < INLINE_SECONDS < slow


def test_a_thread_takes_a_long_request_only_if_kernels_do_its_work(predictor):
    def in_thread(row, **options):
        body = json.dumps({"rows": [row] * 70_000, **options}).encode()
        return predict(predictor, Call(body, {}, b"", Settings(), Place.THREAD))

    assert sum(in_thread(ROW).rows_by_class.values()) == 70_000
    for row, explain in ({"n": "1", "c": "a"}, False), ({"n": 1e9, "c": "a"}, False), (ROW, True):
        with pytest.raises(NeedsOffload):
            in_thread(row, explain=explain)


def test_waiting_bodies_are_bounded_and_their_room_is_given_back(predictor):
    request = call(1, SMALL_LIMIT)
    chunks = [request.body.ljust(1000)]

    async def crowd(offload):
        asks = [offload.answer(predict, predictor, request, chunks) for _ in range(10)]
        return [type(outcome) for outcome in await asyncio.gather(*asks, return_exceptions=True)]

    async def twice():
        offload = Offload(SimpleNamespace(settings=SMALL_LIMIT))
        return [await crowd(offload), await crowd(offload)]

    assert asyncio.run(twice()) == [[Answer] * MAX_WAITING_BODIES + [TooBusy] * 2] * 2
