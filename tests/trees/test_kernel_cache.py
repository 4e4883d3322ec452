import shutil
from pathlib import Path

from models import jit, trees


def test_a_change_to_any_compiled_step_outdates_the_cached_kernels(tmp_path):
    for source in Path(trees.__file__).parent.glob("*.py"):
        shutil.copy(source, tmp_path)
    checksum = jit._checksum.__wrapped__
    steps = [path for path in tmp_path.iterdir() if "@inlined" in path.read_text()]
    assert steps
    for path in steps:
        before = checksum(tmp_path)
        path.write_text(path.read_text() + "# changed\n")
        assert checksum(tmp_path) != before, path.name
