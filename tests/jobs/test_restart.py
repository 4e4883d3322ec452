from tests.jobs.work import SMALL, Job, answers, large
from tests.support.processes import wait_until_ready
from tests.support.server import Server


def test_everything_accepted_outlives_kill_9_of_every_process(storage):
    with Server(**storage) as server:
        wait_until_ready(server)
        api, forest = server.api, large(server.api)
        versions = [api.train(**SMALL), api.train(**forest)]

        def stored(api):
            reports = [(api.read(v), api.read(f"{v}/report"), answers(api, v)) for v in versions]
            return api.read("/datasets"), api.read(f"/datasets/{forest['dataset']}/rows"), reports

        before = stored(api)
        running = Job.start(api, forest)
        running.freeze(server)
        queued = Job.start(api, forest)

    with Server(port=server.port, worker_timeout_seconds=1, **storage) as server:
        assert stored(server.api) == before
        for job in (running, queued):
            Job(server.api, job.model, job.id).assert_one_version()
        assert answers(server.api, f"/models/{running.model}/versions/1") == before[2][1][2]
