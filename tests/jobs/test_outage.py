import time
from concurrent.futures import ThreadPoolExecutor

from tests.jobs.work import SMALL, Job, large, new_name
from tests.support.postgres import postgres_database
from tests.support.processes import descendants, job_processes, wait_until_gone, wait_until_ready
from tests.support.proxy import DatabaseProxy
from tests.support.server import Server

KEY = "a-key-for-the-outage-test-only"


def test_models_answer_through_an_outage_and_all_else_recovers_after_it(tmp_path):
    with (
        postgres_database() as url,
        DatabaseProxy(url) as proxy,
        Server(
            database_url=proxy.url, data_dir=tmp_path, api_key=KEY, worker_timeout_seconds=1
        ) as server,
        ThreadPoolExecutor(1) as pool,
    ):
        wait_until_ready(server)
        api = server.api
        version = api.train(**SMALL)
        model = version.partition("/versions")[0]
        example = api.read(version)["example"]
        before = api.predict(model, **example)
        job = Job.start(api, large(api))
        child = job.freeze(server)
        lasting = set(descendants(server)) - {child}
        waiting = pool.submit(job.end)
        time.sleep(0.5)

        with proxy.outage():
            child.resume()
            wait_until_gone([child])
            time.sleep(1.5)  # Longer than both the heartbeat's and the caches' patience.
            assert api.predict(model, **example) == before
            assert api.get(f"{api.url}/readyz").status_code == 200
            for refused in (
                api.get("/models"),
                api.get(f"/jobs/{job.id}"),
                api.post("/datasets", content="a,b\n1,2\n"),
                api.post(f"/models/{new_name()}/versions", json=SMALL),
            ):
                assert refused.status_code == 503
                assert refused.json()["code"] == "database_unavailable"
                assert int(refused.headers["retry-after"]) > 0

        assert waiting.result()["status"] == "succeeded"
        job.assert_one_version()

        with proxy.stall():
            assert api.get("/models").status_code == 503
            assert api.predict(model, **example) == before
        assert lasting <= set(descendants(server))
        lasting -= set(job_processes(server))  # One that is slow to report its success is ended.
        Job.start(api, SMALL).assert_one_version()
        assert lasting <= set(descendants(server))
        assert "gone silent" not in server.output()
