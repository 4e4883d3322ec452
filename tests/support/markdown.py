"""Runs the commands of a Markdown page, so that the docs cannot drift from the product."""

import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

from tests.support.server import environment

DOCUMENTED_URL = "http://127.0.0.1:8000"

_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_SEPARATOR = "\x1e"


def shell_blocks(path):
    """Each `sh` block, with the `text` block that comes next as its output, or else None."""
    blocks = [*_FENCE.findall(path.read_text()), ("", "")]
    return [
        (commands, following if kind == "text" else None)
        for (language, commands), (kind, following) in pairwise(blocks)
        if language == "sh"
    ]


def run_blocks(blocks, url, folder):
    """Run them in one shell against the server at `url`, and return what each printed.

    `folder` stands in for a clone: its `.venv` is the environment that the tests run in.
    """
    (folder / ".venv").symlink_to(Path(sys.executable).parents[1])
    script = f"printf '{_SEPARATOR}'\n".join(blocks).replace(DOCUMENTED_URL, url)
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=folder,
        env=environment({"url": url}) | {"no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{done.stdout[-2000:]}\n{done.stderr}"
    return done.stdout.split(_SEPARATOR)
