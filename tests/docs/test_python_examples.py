"""The Python of the docs, run as it is written: each page's blocks in order, as one program."""

import pytest

from tests.support.markdown import DOCUMENTED_URL, PAGES, code_blocks
from tests.support.needs import ROOT

EXAMPLES = {
    str(page.relative_to(ROOT)): blocks
    for page in PAGES
    if (blocks := code_blocks(page, "python"))
    # Outside clients are tested in an environment of their own.
    if "import tritonclient" not in page.read_text()
}


@pytest.mark.filterwarnings("ignore::oddsmith_client.OddsmithWarning")
@pytest.mark.parametrize("page", EXAMPLES)
def test_a_page_runs_and_prints_what_it_says(page, api, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, has_result = {}, False
    for code, shown in EXAMPLES[page]:
        exec(code.replace(DOCUMENTED_URL, api.url), names)
        printed = capsys.readouterr().out
        assert shown in (None, printed), f"{code}\n{printed}"
        has_result |= bool(printed) or "\nassert " in code
    assert has_result
