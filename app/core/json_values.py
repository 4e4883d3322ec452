"""JSON for replies and stored documents."""

import re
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


def describe_fault(error: Exception, content: bytes) -> str:
    """msgspec's complaint, with a line and a column in place of its count of bytes."""

    def place(offset: re.Match[str]) -> str:
        end = int(offset[1])
        line = content[content.rfind(b"\n", 0, end) + 1 : end].decode(errors="replace")
        breaks = content.count(b"\n", 0, end)
        return f"at line {breaks + 1}, column {len(line) + 1}"

    return re.sub(r"\(byte (\d+)\)", place, str(error))
