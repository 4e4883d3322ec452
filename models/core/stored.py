"""The artifact format: plain arrays in an npz file, beside a JSON manifest that arranges them.

Nothing is unpickled, so stored bytes outlive library upgrades and cannot carry code.
"""

import dataclasses
import io
import json
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from models.core.arrays import Array
from models.core.errors import DamagedArtifact

FORMAT = 1

_TYPES: dict[str, type["Stored"]] = {}


class Stored:
    """Base of the dataclasses that can be dumped: `class Leaf(Stored, tag="leaf")`.

    A field holds arrays, JSON scalars, other `Stored` objects, or tuples and string-keyed dicts
    of those. The tag and the field names are part of the format; a new field needs a default.
    """

    tag: ClassVar[str]

    def __init_subclass__(cls, tag: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if tag is not None:
            cls.tag = tag
            _TYPES[tag] = cls


def dump(value: Any) -> bytes:
    arrays: dict[str, Any] = {}
    manifest = json.dumps({"format": FORMAT, "root": _flatten(value, arrays)}).encode()
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, manifest=np.frombuffer(manifest, np.uint8), **arrays)
    return buffer.getvalue()


def load(content: bytes) -> Any:
    """Rebuild what `dump` wrote. Lists come back as tuples."""
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            manifest = json.loads(arrays["manifest"].tobytes())
            require(manifest["format"] <= FORMAT, "a later release of Oddsmith wrote it")
            return _rebuild(manifest["root"], arrays)
    except (DamagedArtifact, MemoryError):
        raise
    except Exception as error:  # Damage comes out of zipfile and NumPy as errors of many kinds.
        raise DamagedArtifact(f"The artifact cannot be read ({type(error).__name__}).") from error


def require(condition: object, otherwise: str) -> None:
    """Check one fact about loaded arrays, since compiled kernels trust them blindly."""
    if not condition:
        raise DamagedArtifact(f"The artifact cannot be used: {otherwise}.")


def _flatten(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.ndarray):
        name = f"a{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, Stored) and dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"type": value.tag, **_flatten(fields, arrays)}
    if isinstance(value, dict):
        return {"fields": {key: _flatten(item, arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [_flatten(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _rebuild(node: Any, arrays: Mapping[str, Array]) -> Any:
    if isinstance(node, list):
        return tuple(_rebuild(item, arrays) for item in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    fields = {key: _rebuild(item, arrays) for key, item in node["fields"].items()}
    return _TYPES[node["type"]](**fields) if "type" in node else fields
