import httpx

from tests.support.server import Server

KEY = "a-key-for-this-test"


def test_signing_out_ends_that_session_on_every_replica_and_no_other(storage):
    def sign_in():
        reply = httpx.post(f"{first.api.url}/ui/sign-in", data={"key": KEY}, trust_env=False)
        return {"Cookie": reply.headers["set-cookie"].partition(";")[0]}

    def statuses(cookie):
        urls = [f"{server.api.url}/api/v1/datasets/example-iris/rows" for server in (second, first)]
        return [httpx.get(url, headers=cookie, trust_env=False).status_code for url in urls]

    settings = {"api_key": KEY, **storage}
    with Server("--no-worker", **settings) as first, Server("--no-worker", **settings) as second:
        leaving, staying = sign_in(), sign_in()
        assert statuses(leaving) == [200, 200]
        for cookie in (leaving, leaving, {}):
            reply = httpx.post(f"{first.api.url}/ui/sign-out", headers=cookie, trust_env=False)
            assert reply.status_code == 303
            assert statuses(leaving) == [401, 401]
        assert statuses(staying) == [200, 200]
