"""How much memory a loaded model holds."""

import gc
from types import FunctionType, ModuleType

import numpy as np

from models.base.model import Model

#: For a version's own objects, and for each name, level or word with its look-ups.
BASE_BYTES = 50_000
BYTES_PER_STRING = 200


def held_bytes(model: Model) -> int:
    """Counts what scorers have derived and cached too, which can outweigh the artifact."""
    strings = sum(1 + len(known.levels) + len(known.pooled) for known in model.encoder.inputs)
    return BASE_BYTES + BYTES_PER_STRING * strings + _array_bytes(model.scorer)


def _array_bytes(root: object) -> int:
    total, seen, waiting = 0, set(), [root]
    while waiting:
        value = waiting.pop()
        if id(value) in seen or isinstance(value, str | type | ModuleType | FunctionType):
            continue
        seen.add(id(value))
        if isinstance(value, np.ndarray):
            if isinstance(value.base, np.ndarray):
                waiting.append(value.base)
            else:
                total += value.nbytes
        else:
            waiting += gc.get_referents(value)
    return total
