import subprocess

from tests.support.codes import assert_refused
from tests.support.server import ODDSMITH, Api, Server, environment


def test_a_refusal_tells_no_key_from_a_wrong_one_and_a_weak_one(tmp_path):
    command = [ODDSMITH, "keys", "create", "--role", "predict", "--name", "shop"]
    key = subprocess.check_output(command, env=environment({"data_dir": tmp_path}), text=True)
    with Server("--no-worker", data_dir=tmp_path) as server:
        for sent, status, code, cause in (
            (None, 401, "missing_key", "Authorization: Bearer KEY"),
            ("odd_0_wrong", 401, "invalid_key", "not known"),
            (key.strip(), 403, "forbidden", "the role `read`; yours has `predict`"),
        ):
            assert_refused(Api(server.api.url, sent).get("/models"), status, code, cause)
