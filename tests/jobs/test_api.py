from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.jobs.work import SMALL, Job, doomed, new_name
from tests.support.server import checked


def test_a_job_is_accepted_and_can_be_followed_to_its_end(each_api):
    model = new_name()
    reply = each_api.post(f"/models/{model}/versions", json=SMALL)
    assert reply.status_code == 202
    assert reply.headers["location"] == f"/api/v1/jobs/{reply.json()['id']}"

    ended = each_api.get(each_api.url + reply.headers["location"], params={"wait": 120})
    job = ended.json()
    assert (ended.status_code, job["kind"], job["status"]) == (200, "training", "succeeded")
    assert job["error"] is None
    assert job["progress"]["done"] == job["progress"]["total"] > 0
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]
    assert each_api.read(f"/models/{model}/versions/latest")["version"] == 1


def test_a_waiting_post_answers_with_the_problem_of_a_failed_job(each_api):
    reply = each_api.post(f"/models/{new_name()}/versions?wait=120", json=doomed(each_api))
    assert reply.status_code == 422
    assert reply.headers["content-type"] == "application/problem+json"

    job = each_api.read(f"/jobs/{reply.json()['job']}", wait=1)
    assert (job["status"], job["result"]) == ("failed", None)
    assert job["error"]["detail"] == reply.json()["detail"]


def test_retries_with_one_key_share_one_job_even_side_by_side(each_api):
    model = new_name()

    def post(request):
        headers = {"Idempotency-Key": model}
        return each_api.post(f"/models/{model}/versions", json=request, headers=headers)

    with ThreadPoolExecutor(6) as pool:
        (job_id,) = {checked(reply)["id"] for reply in pool.map(post, [SMALL] * 6)}
    Job(each_api, model, job_id).assert_one_version()
    assert checked(post(SMALL))["id"] == job_id

    other = post({**SMALL, "seed": 1})
    assert (other.status_code, other.json()["code"]) == (422, "idempotency_key_reused")


def test_jobs_are_listed_newest_first_a_page_at_a_time(each_api):
    older, newer = Job.start(each_api, SMALL), Job.start(each_api, SMALL)
    first = each_api.read("/jobs", limit=1)
    second = each_api.read("/jobs", limit=1, after=first["next"])
    assert [page["items"][0]["id"] for page in (first, second)] == [newer.id, older.id]

    newer.end()
    listed = each_api.read("/jobs", status="succeeded", kind="training")["items"]
    assert listed[0]["id"] == newer.id
    assert {(job["kind"], job["status"]) for job in listed} == {("training", "succeeded")}


def test_a_job_that_has_succeeded_cannot_be_cancelled(each_api):
    job = Job.start(each_api, SMALL)
    job.end()
    assert (job.cancel().status_code, job.cancel().json()["code"]) == (409, "job_ended")
    job.assert_one_version()


@pytest.mark.parametrize("job_id", ["nothing", "%00", "%ff", "9" * 3000])
def test_an_unknown_job_is_not_found(each_api, job_id):
    assert each_api.get(f"/jobs/{job_id}?wait=5").status_code == 404
    assert each_api.post(f"/jobs/{job_id}/cancel").status_code == 404


@pytest.mark.parametrize("wait", ["-1", "301", "nan", "soon"])
def test_a_wait_out_of_range_starts_nothing(api, wait):
    model = new_name()
    reply = api.post(f"/models/{model}/versions", params={"wait": wait}, json=SMALL)
    assert reply.status_code == 422
    assert "wait" in reply.json()["detail"]


def test_more_changes_at_once_than_there_are_connections_all_go_through(each_api):
    model = each_api.train(**SMALL).partition("/versions")[0]

    def set_alias(number):
        return each_api.put(f"{model}/aliases/a{number}", json={"version": 1}, timeout=25)

    with ThreadPoolExecutor(36) as pool:
        assert {reply.status_code for reply in pool.map(set_alias, range(72))} == {200}


def test_a_retry_finds_its_job_after_what_it_named_was_deleted(each_api):
    model = new_name()
    dataset = each_api.upload([{"x": n % 7, "y": "ab"[n % 2], "z": model} for n in range(40)])
    requests = {
        f"/models/{model}/versions": {**SMALL, "dataset": dataset, "target": "y"},
        "/batches": {"model": model, "dataset": dataset},
        "/evaluations": {"dataset": dataset, "candidates": [{"model": model}]},
    }

    def post(path):
        options = {"params": {"wait": 120}, "headers": {"Idempotency-Key": model + path}}
        return checked(each_api.post(path, json=requests[path], **options))

    first = [post(path) for path in requests]
    each_api.delete(f"/models/{model}").raise_for_status()
    each_api.delete(f"/datasets/{dataset}").raise_for_status()
    assert [post(path) for path in requests] == first
