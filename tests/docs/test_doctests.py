"""The examples in docstrings give what they show."""

import doctest
import importlib

import pytest

from tests.support.codes import SOURCES
from tests.support.needs import ROOT

# Not `--doctest-modules`, which imports every file, even those that act on import.
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in SOURCES
    if ">>> " in path.read_text()
]


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_of_a_module_run(name):
    outcome = doctest.testmod(importlib.import_module(name), verbose=False)
    assert outcome.attempted > 0
    assert outcome.failed == 0
