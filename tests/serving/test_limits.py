import json

import pytest
from msgspec.structs import replace

from app.core.errors import TooLarge
from app.core.settings import Settings
from app.prediction.endpoints import predict
from app.scoring.cells import CellReader
from app.scoring.explanations import Pace
from app.serving.call import INLINE_SECONDS, Call, NeedsOffload, Place
from models.data.encoder import Encoder, Input

ROW = {"n": 1, "c": "a"}
SMALL_LIMIT = Settings(max_reply_bytes=10_000)


@pytest.fixture(autouse=True)
def ready_to_explain(predictor, monkeypatch):
    monkeypatch.setattr(predictor, "explaining_pace", Pace(0, 0))


def call(rows, settings, **options):
    body = json.dumps({"rows": [ROW] * rows, **options}).encode()
    return Call(body, {}, b"", settings)


@pytest.mark.parametrize("options", [{}, {"explain": True}, {"reasons": 2}])
def test_a_reply_is_refused_at_about_its_limit(predictor, options):
    fitting = 10_000 * 100 // len(predict(predictor, call(100, Settings(), **options)).body)
    assert len(predict(predictor, call(fitting * 8 // 10, SMALL_LIMIT, **options)).body) < 10_000
    with pytest.raises(TooLarge, match="limit of 10,000 bytes"):
        predict(predictor, call(fitting * 13 // 10, SMALL_LIMIT, **options))


def test_rows_explained_in_blocks_keep_their_own_explanations(predictor, monkeypatch):
    body = json.dumps({"rows": [ROW | {"n": n / 4} for n in range(11)], "explain": True}).encode()
    whole = predict(predictor, Call(body, {}, b"", Settings())).body
    monkeypatch.setattr("app.scoring.explanations.EXPLAIN_BLOCK", 12)
    assert predict(predictor, Call(body, {}, b"", Settings())).body == whole


def test_slow_work_is_kept_off_the_event_loop(predictor, monkeypatch):
    monkeypatch.setattr(predictor, "seconds_per_row", 0.001)
    predictor.explaining_pace = Pace(0.02, 0.01)
    assert sum(predict(predictor, call(20, Settings())).rows_by_class.values()) == 20
    for request in (call(30, Settings()), call(2, Settings(), reasons=1)):
        with pytest.raises(NeedsOffload):
            predict(predictor, request)


def test_a_version_prepares_to_explain_off_the_event_loop(predictor):
    predictor.explaining_pace = None
    with pytest.raises(NeedsOffload):
        predict(predictor, call(1, Settings(), explain=True))
    in_thread = replace(call(1, Settings(), explain=True), place=Place.THREAD)
    assert b"contributions" in predict(predictor, in_thread).body
    assert predictor.explaining_pace.first > 0


def test_explanations_that_would_take_minutes_are_left_to_a_batch(predictor):
    predictor.explaining_pace = Pace(1, 1)
    with pytest.raises(TooLarge, match=r"about 100 s.*/batches") as refusal:
        predict(predictor, call(100, Settings(), reasons=1))
    assert refusal.value.code == "too_much_to_explain"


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
