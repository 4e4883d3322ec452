import re
import runpy

import pytest

from tests.support.needs import ROOT

EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S)


@pytest.mark.parametrize("example", EXAMPLES, ids=["estimator", "new family"])
def test_an_example_passes_its_own_assertion(example, tmp_path):
    assert "\nassert " in example
    (tmp_path / "example.py").write_text(example)
    runpy.run_path(tmp_path / "example.py")
