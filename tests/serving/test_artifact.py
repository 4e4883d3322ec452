import io
import random

import numpy as np
import pytest

from models.core import stored
from models.core.errors import DamagedArtifact


def test_damaged_bytes_are_refused_or_make_no_difference():
    content, draw, refused = stored.dump({"a": np.arange(4.0), "b": "text"}), random.Random(0), 0
    for at in range(len(content)):
        damaged = bytearray(content)
        damaged[at] ^= 1 << draw.randrange(8)
        try:
            loaded = stored.load(bytes(damaged))
        except DamagedArtifact:
            refused += 1
        else:
            assert (loaded["a"].tolist(), loaded["b"]) == ([0, 1, 2, 3], "text")
    assert refused > len(content) / 2


def test_a_pickled_array_is_never_loaded():
    buffer = io.BytesIO()
    manifest = np.frombuffer(b'{"format": 1, "root": {"array": "a0"}}', np.uint8)
    np.savez(buffer, manifest=manifest, a0=np.array([{}], object))
    with pytest.raises(DamagedArtifact):
        stored.load(buffer.getvalue())


def test_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(stored, "FORMAT", stored.FORMAT + 1)
        content = stored.dump({})
    with pytest.raises(DamagedArtifact, match="later release"):
        stored.load(content)
