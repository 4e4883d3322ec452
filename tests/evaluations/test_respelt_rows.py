"""Training rows are still known after a round trip has changed how their levels are spelt."""

from tests.support.codes import assert_warned
from tests.support.loans import loans
from tests.support.server import checked


def test_respelt_training_rows_do_not_pass_for_new_ones(api):
    frame = loans(200).assign(month=["01", "02", "10", "11"] * 50)
    respelt = frame.assign(month=frame.month.astype(int), student=frame.student == "Yes")
    copies = api.upload(respelt)
    evaluation = {"method": "dataset", "dataset": copies}
    version = api.read(api.train(api.upload(frame), "default", "lda", evaluation=evaluation))
    assert_warned(version, "test_rows_in_training", "200 of the 200")
    request = {"dataset": copies, "candidates": [{"model": version["model"]}]}
    job = checked(api.post("/evaluations", params={"wait": 60}, json=request))
    assert_warned(job["result"], "test_rows_in_training", "200 of the 200")
