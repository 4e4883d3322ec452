"""JSON for replies and stored documents."""

from typing import Any

import msgspec
import numpy as np


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise NotImplementedError(f"{type(value).__name__} has no JSON form")


#: Takes NumPy values too, and writes NaN and infinity as `null`.
encode_json = msgspec.json.Encoder(enc_hook=_from_numpy).encode
