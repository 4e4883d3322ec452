"""Outside tools, each set in an environment of its own since their pins clash with ours."""

import subprocess

from benchmarks.harness import peer_python
from tests.support.needs import ROOT, unavailable


def tool_folder(pins):
    """The `bin` folder of an environment that holds requirements/PINS.txt."""
    try:
        return peer_python(*(ROOT / f"requirements/{pins}.txt").read_text().split()).parent
    except subprocess.CalledProcessError:
        return unavailable(f"needs to install requirements/{pins}.txt")
