"""JSON for replies and stored documents."""

from typing import Any

import msgspec
import numpy as np
import orjson

from models.core.arrays import Floats


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise NotImplementedError(f"{type(value).__name__} has no JSON form")


#: Takes NumPy values too, and writes NaN and infinity as `null`.
encode_json = msgspec.json.Encoder(enc_hook=_from_numpy).encode


def encode_numbers(numbers: Floats) -> bytes:
    """One flat list, written with no Python object for any number, which halves the time."""
    return orjson.dumps(numbers.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)
