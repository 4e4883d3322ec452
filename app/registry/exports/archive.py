"""The export format: an uncompressed zip of five parts, after a manifest of their SHA-256s.

Later releases must open every earlier `format`. The same parts always give the same bytes.
"""

import hashlib
import io
import re
import zipfile
from typing import NamedTuple

import msgspec

from models.core.stored import open_plain_zip, require

FORMAT = 1
MANIFEST = "oddsmith.json"
#: A zip's first header, of 30 bytes, and then the name of its member.
START = re.compile(rb"PK\x03\x04.{26}oddsmith\.json", re.DOTALL)
_MAX_MANIFEST_BYTES = 2**16


class Parts(NamedTuple):
    version: bytes
    report: bytes
    summary: bytes
    model: bytes
    drift: bytes


_NAMES = ("version.json", "report.json", "summary.json", "model.npz", "drift.npz")


class _Manifest(msgspec.Struct):
    format: int
    sha256: dict[str, str] = {}


def pack(parts: Parts) -> bytes:
    members = {MANIFEST: msgspec.json.encode(_Manifest(FORMAT, _digests(parts)))}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in (members | dict(zip(_NAMES, parts, strict=True))).items():
            archive.writestr(zipfile.ZipInfo(name), content)  # Its date is always the same.
    return buffer.getvalue()


def unpack(content: bytes) -> Parts:
    with open_plain_zip(content) as archive:
        require(archive.getinfo(MANIFEST).file_size <= _MAX_MANIFEST_BYTES, "it has no manifest")
        manifest = msgspec.json.decode(archive.read(MANIFEST), type=_Manifest)
        require(manifest.format <= FORMAT, "a later release of Oddsmith wrote it")
        parts = Parts(*map(archive.read, _NAMES))
    require(manifest.sha256 == _digests(parts), "its parts do not match their hashes")
    return parts


def _digests(parts: Parts) -> dict[str, str]:
    return {n: hashlib.sha256(part).hexdigest() for n, part in zip(_NAMES, parts, strict=True)}
