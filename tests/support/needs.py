"""Things outside the repository that some tests need. Without one, they skip; in CI, they fail."""

import json
import os
import shutil
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def unavailable(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(name):
    """Its path. Debian keeps servers in a folder that only root has on its PATH."""
    return (
        shutil.which(name) or shutil.which(name, path="/usr/sbin") or unavailable(f"needs {name}")
    )


def shared_file(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        unavailable(f"needs ../shared/{name}")
    return path


@cache
def r_case(name):
    """One of the answers that R computed."""
    return json.loads(shared_file("reference/reference.json").read_text())["cases"][name]
