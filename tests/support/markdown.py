"""Runs the commands of a Markdown page, so that the docs cannot drift from the product."""

import os
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

from tests.support.needs import ROOT
from tests.support.server import ODDSMITH, environment

DOCUMENTED_URL = "http://127.0.0.1:8000"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]

_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_SEPARATOR = "\x1e"


def code_blocks(path, language):
    """Each block in `language`, with the `text` block that comes next as its output, or None."""
    blocks = [*_FENCE.findall(path.read_text()), ("", "")]
    return [
        (code, following if kind == "text" else None)
        for (written_in, code), (kind, following) in pairwise(blocks)
        if written_in == language
    ]


def run_blocks(blocks, url, folder):
    """Run them in one shell against the server at `url`, and return what each printed.

    `folder` stands in for a clone: its `.venv` is the environment that the tests run in.
    """
    (folder / ".venv").symlink_to(Path(sys.executable).parents[1])
    script = f"printf '{_SEPARATOR}'\n".join(blocks).replace(DOCUMENTED_URL, url)
    path = f"{ODDSMITH.parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=folder,
        env=environment({"url": url}) | {"no_proxy": "127.0.0.1", "PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{done.stdout[-2000:]}\n{done.stderr}"
    return done.stdout.split(_SEPARATOR)
