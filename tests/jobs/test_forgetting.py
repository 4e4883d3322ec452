"""Finished jobs and evaluations can be deleted, and old jobs expire without a loss."""

from datetime import timedelta

from sqlalchemy import update

from app.core.database import now
from app.jobs.tables import JobRow
from app.worker import expiry
from tests.jobs.work import SMALL, Job, doomed, large, new_name, runtime_of
from tests.support.server import checked


def run(api, path, request, key=None):
    headers = {"Idempotency-Key": key} if key else {}
    return checked(api.post(path, params={"wait": 120}, json=request, headers=headers))["id"]


def one_of_each(model):
    return {
        f"/models/{model}/versions": SMALL,
        "/batches": {"model": model, "dataset": "example-iris"},
        "/evaluations": {"dataset": "example-iris", "candidates": [{"model": model}]},
    }


def refusal(reply):
    return reply.status_code, reply.json()["code"]


def test_what_a_job_made_outlives_it_and_can_be_deleted_in_turn(server):
    api, model = server.api, new_name()
    jobs = _, batch, evaluation = [run(api, *each) for each in one_of_each(model).items()]
    made = [f"/models/{model}/versions/1", f"/batches/{batch}/file", f"/evaluations/{evaluation}"]
    before = [api.get(path).content for path in made]
    for job in jobs:
        assert api.delete(f"/jobs/{job}").status_code == 204
        assert refusal(api.get(f"/jobs/{job}")) == (404, "job_not_found")
    assert [api.get(path).content for path in made] == before

    for kind, made_id in (("batch", batch), ("evaluation", evaluation)):
        listing = "/batches" if kind == "batch" else "/evaluations"
        assert api.delete(f"{listing}/{made_id}").status_code == 204
        assert refusal(api.delete(f"{listing}/{made_id}")) == (404, f"{kind}_not_found")
        assert made_id not in [item["id"] for item in api.read(listing)["items"]]


def test_an_unfinished_job_must_be_cancelled_before_it_is_deleted(server):
    api = server.api
    job = Job.start(api, large(api))
    job.freeze(server)
    assert refusal(api.delete(f"/jobs/{job.id}")) == (409, "job_not_ended")
    assert job.cancel().is_success
    assert api.delete(f"/jobs/{job.id}").status_code == 204
    Job.start(api, large(api), job.model).assert_one_version()


def test_old_jobs_expire_unless_a_retry_would_duplicate_what_they_made(
    server, module_storage, monkeypatch
):
    api, model, runtime = server.api, new_name(), runtime_of(module_storage)
    requests = one_of_each(model).items()
    keyed = [run(api, path, request, key=path) for path, request in requests]
    plain = [run(api, path, request) for path, request in requests]
    failed = Job.start(api, doomed(api)).end()["id"]
    monkeypatch.setattr(expiry, "JOBS_AT_ONCE", 2)

    def left_after(days):
        with runtime.transaction() as db:
            db.execute(update(JobRow).values(finished_at=now() - timedelta(days=days)))
        expiry.expire_jobs(runtime)
        return [job for job in (*keyed, *plain, failed) if api.get(f"/jobs/{job}").is_success]

    assert left_after(89) == [*keyed, *plain, failed]
    assert left_after(91) == keyed
    assert [run(api, path, request, key=path) for path, request in requests] == keyed
    assert api.get(f"/batches/{plain[1]}/file").is_success
    assert api.get(f"/evaluations/{plain[2]}").is_success

    for path in (f"/models/{model}", f"/batches/{keyed[1]}", f"/evaluations/{keyed[2]}"):
        assert api.delete(path).is_success
    assert left_after(91) == []
