import shutil

import pytest

from models.core import jit
from tests.support.needs import ROOT


@pytest.mark.parametrize("package", ["models/trees", "app/scoring"])
def test_a_change_to_any_compiled_step_outdates_the_kernels_that_use_it(tmp_path, package):
    shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__*"))
    sources = {
        ".".join(path.relative_to(tmp_path).with_suffix("").parts): path
        for path in tmp_path.rglob("*.py")
    }

    def checksums():
        jit._checksum.cache_clear()
        kernels = [name for name, path in sources.items() if "@kernel" in path.read_text()]
        return {name: jit._checksum(tmp_path, name) for name in kernels}

    steps = {
        name: path
        for name, path in sources.items()
        if any(mark in path.read_text() for mark in ("@inlined", "@subroutine", "@intrinsic"))
    }
    assert steps
    for name, path in steps.items():
        before = checksums()
        path.write_text(path.read_text() + "# changed\n")
        outdated = {
            kernel for kernel, checksum in checksums().items() if checksum != before[kernel]
        }
        users = {kernel for kernel in before if f"from {name} " in sources[kernel].read_text()}
        assert outdated, name
        assert users <= outdated, name
