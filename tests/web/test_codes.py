import pytest

from tests.support.codes import assert_refused

WIDE_AND_LONG = "a,b,c,d,e,f,g,h,i,j,k\n" + "1,2,3,4,5,6,7,8,9,0,1\n" * 100_000


@pytest.mark.parametrize(
    ("path", "code", "cause"),
    [
        ("/jobs/absent", "job_not_found", "no job 'absent'"),
        ("/evaluations/absent", "evaluation_not_found", "no finished evaluation 'absent'"),
    ],
)
def test_an_unknown_id_is_named(api, path, code, cause):
    assert_refused(api.get(path), 404, code, cause)


def test_a_cursor_that_no_page_gave_is_refused(api):
    api.train("example-play-tennis", "PlayTennis", "naive_bayes", "paged")
    assert_refused(api.get("/models/paged/versions?after=x"), 422, "invalid_cursor", "got 'x'")


def test_a_page_of_over_a_million_cells_is_refused(api):
    reply = api.get(f"/datasets/{api.upload(WIDE_AND_LONG)}/rows?limit=100000")
    assert_refused(reply, 422, "page_too_large", f"{1_000_000 // 11:,} rows at most")


def test_a_form_of_two_files_is_refused(api):
    reply = api.post("/datasets", files=[("file", "a\n1\n"), ("file", "a\n2\n")])
    assert_refused(reply, 400, "malformed_request", "Too many files")


def test_a_body_past_its_limit_is_refused(api):
    reply = api.post("/evaluations", content=b" " * (2**20 + 1))
    assert_refused(reply, 413, "body_too_large", "1,048,576 bytes")


def test_an_example_dataset_cannot_be_deleted(api):
    assert_refused(api.delete("/datasets/example-iris"), 409, "example_dataset", "example")
