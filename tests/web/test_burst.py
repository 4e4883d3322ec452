from contextlib import ExitStack, closing
from http.client import HTTPConnection


def test_a_burst_of_more_reads_than_there_are_threads_and_connections_is_answered(api):
    with ExitStack() as stack:
        address = api.base_url.host, api.base_url.port
        clients = [stack.enter_context(closing(HTTPConnection(*address, 20))) for _ in range(200)]
        for client in clients:  # Connect first, so that the requests then arrive together.
            client.request("GET", "/healthz")
            client.getresponse().read()
        for client in clients:
            client.request("GET", "/api/v1/models?limit=1")
        assert {client.getresponse().status for client in clients} == {200}
