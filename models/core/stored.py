"""The artifact format: plain arrays in an npz file, beside a JSON manifest that arranges them.

Nothing is unpickled, so stored bytes outlive library upgrades and cannot carry code.
"""

import dataclasses
import io
import json
import math
import zipfile
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from models.core.arrays import Array
from models.core.errors import DamagedArtifact
from models.core.field_types import conforms

FORMAT = 1
#: Python and pydantic walk nested values by recursion, which has its limits.
MAX_DEPTH = 100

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


def load(content: bytes, *, trusted: bool = True) -> Any:
    """Rebuild what `dump` wrote. Lists come back as tuples.

    Bytes that are not `trusted` must also take no more room once loaded, and give each field a
    value of its declared type.
    """
    try:
        if not trusted:
            _require_honest_sizes(content)
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            manifest = json.loads(arrays["manifest"].tobytes())
            require(manifest["format"] <= FORMAT, "a later release of Oddsmith wrote it")
            if trusted:
                return _rebuild(manifest["root"], arrays.__getitem__)
            require_shallow(manifest)
            root = _rebuild(manifest["root"], dict(arrays).pop)  # No array serves twice.
            require(conforms(root, Any), "a field has the wrong type")
            return root
    except (DamagedArtifact, MemoryError):
        raise
    except Exception as error:  # Damage comes out of zipfile and NumPy as errors of many kinds.
        raise DamagedArtifact(f"The artifact cannot be read ({type(error).__name__}).") from error


def require(condition: object, otherwise: str) -> None:
    """Check one fact about loaded arrays, since compiled kernels trust them blindly."""
    if not condition:
        raise DamagedArtifact(f"The artifact cannot be used: {otherwise}.")


def open_plain_zip(content: bytes) -> zipfile.ZipFile:
    """A zip whose members cannot inflate: none is compressed, and together they fit in it."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    members = archive.infolist()
    require(all(each.compress_type == zipfile.ZIP_STORED for each in members), "it is compressed")
    sizes = (max(each.file_size, each.compress_size) for each in members)
    require(sum(sizes) <= len(content), "its parts overlap")
    return archive


def require_shallow(document: Any) -> None:
    level = [document]
    for _ in range(MAX_DEPTH):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in inside for item in items if isinstance(item, dict | list)]
    require(not level, f"it is nested more than {MAX_DEPTH} deep")


def _require_honest_sizes(content: bytes) -> None:
    """NumPy allocates what an array's header claims, before it reads any of the array."""
    with open_plain_zip(content) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                require(np.lib.format.read_magic(file) == (1, 0), "an array's format is unknown")
                shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            require(dtype.kind in "biuf" and dtype.isnative, "an array holds no plain numbers")
            fits = math.prod(shape) * dtype.itemsize <= member.file_size
            require(fits and max(shape, default=0) <= len(content), "an array is cut short")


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


def _rebuild(node: Any, fetch: Callable[[str], Array]) -> Any:
    if isinstance(node, list):
        return tuple(_rebuild(item, fetch) for item in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return fetch(node["array"])
    fields = {key: _rebuild(item, fetch) for key, item in node["fields"].items()}
    return _TYPES[node["type"]](**fields) if "type" in node else fields
