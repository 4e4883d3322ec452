"""The Python of the docs, run as it is written."""

import re
import runpy

import pytest

from tests.support.markdown import DOCUMENTED_URL
from tests.support.needs import ROOT

EXAMPLES = {
    f"{page.name}-{position}": example
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))
    for position, example in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
    if "tritonclient" not in example  # Outside clients are tested in an environment of their own.
}


@pytest.mark.filterwarnings("ignore::oddsmith_client.OddsmithWarning")
@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_passes_its_own_assertion_or_prints(name, api, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "example.py").write_text(EXAMPLES[name].replace(DOCUMENTED_URL, api.url))
    runpy.run_path(tmp_path / "example.py")
    assert "\nassert " in EXAMPLES[name] or capsys.readouterr().out
