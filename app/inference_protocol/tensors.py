"""Tensors as the Open Inference Protocol writes them: in JSON, or in binary after the JSON."""

import math
import re
import secrets
import struct
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from app.core.errors import Malformed
from app.inference_protocol.schemas import InferRequest, InputTensor
from app.scoring.fast_json.scanner import ListScanner
from app.serving.call import parse_json, validate
from models.core.arrays import Array

_NUMBER_TYPES = {
    "BOOL": "?",
    **{f"UINT{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    "BF16": "<u2",
}
_DATA = re.compile(rb'"data"\s*:\s*\[')
_SECRET = secrets.token_hex(16)
_LENGTH = struct.Struct("<I")

#: A tensor's elements in row-major order.
Elements = list[Any] | Array


def read_request(header: bytes) -> InferRequest:
    """Parse the JSON part, with its flat lists of numbers first lifted out as arrays."""
    if _DATA.search(header):
        remainder, arrays = _lift_numbers(header)
        with suppress(Malformed):  # The error below gives the place in what was sent.
            request = validate(InferRequest, parse_json(remainder))
            for tensor in request.inputs:
                if isinstance(tensor.data, str):
                    tensor.data = arrays.get(tensor.data)
            return request
    return validate(InferRequest, parse_json(header))


def read_tensors(tensors: list[InputTensor], binary: memoryview) -> list[Elements]:
    """Each tensor's elements. Binary ones follow one another, and must use up all the bytes."""
    read = []
    for tensor in tensors:
        size = tensor.parameters.get("binary_data_size") if tensor.parameters else None
        if size is None:
            elements: Elements = _from_json(tensor)
        elif type(size) is int and 0 <= size <= len(binary):
            elements, binary = _from_binary(tensor, binary[:size]), binary[size:]
        else:
            raise _bad(tensor, f"a binary_data_size that the {len(binary)} bytes left cannot fill")
        if len(elements) != math.prod(tensor.shape):
            raise _bad(tensor, f"{len(elements)} elements, which do not fit shape {tensor.shape}")
        read.append(elements)
    if binary:
        raise Malformed("bad_tensor", f"{len(binary)} bytes follow the last binary tensor.")
    return read


def pack_text(text: str) -> bytes:
    """One element of a binary BYTES tensor."""
    encoded = text.encode()
    return _LENGTH.pack(len(encoded)) + encoded


def _lift_numbers(header: bytes) -> tuple[bytes, dict[str, Array]]:
    """Put a name that no client can guess in the place of each list."""
    scanner, pieces, end = ListScanner(header), [], 0
    arrays: dict[str, Array] = {}
    while opening := _DATA.search(header, end):
        scanned = scanner.scan(opening.end())
        if scanned is None:
            pieces.append(header[end : opening.end()])
            end = opening.end()
        else:
            name = f"{_SECRET}{len(arrays)}"
            pieces += [header[end : opening.end() - 1], f'"{name}"'.encode()]
            arrays[name], end = scanned
    return b"".join([*pieces, header[end:]]), arrays


def _from_json(tensor: InputTensor) -> Elements:
    if isinstance(tensor.data, np.ndarray):
        return tensor.data
    if not isinstance(tensor.data, list):
        raise _bad(tensor, "neither a list as `data` nor a binary_data_size")
    elements = tensor.data
    if elements and isinstance(elements[0], list) and len(tensor.shape) == 2:
        if not all(isinstance(row, list) and len(row) == tensor.shape[1] for row in elements):
            raise _bad(tensor, f"nested `data` that does not fit shape {tensor.shape}")
        return list(chain.from_iterable(elements))
    return elements


def _from_binary(tensor: InputTensor, content: memoryview) -> Elements:
    if tensor.datatype == "BYTES":
        return _texts(tensor, content)
    dtype = np.dtype(_NUMBER_TYPES[tensor.datatype])
    if len(content) % dtype.itemsize:
        raise _bad(tensor, f"{len(content)} bytes, which are not whole {tensor.datatype} elements")
    elements = np.frombuffer(content, dtype)
    if tensor.datatype == "BF16":  # The upper half of a float32.
        return (elements.astype(np.uint32) << 16).view(np.float32)
    return elements


def _texts(tensor: InputTensor, content: memoryview) -> list[str]:
    texts, end = [], 0
    try:
        while end < len(content):
            start = end + _LENGTH.size
            end = start + _LENGTH.unpack_from(content, end)[0]
            texts.append(str(content[start:end], "utf-8"))
    except (struct.error, UnicodeDecodeError):
        end = -1
    if end != len(content):
        raise _bad(tensor, "bytes that are not UTF-8 strings, each after its 4-byte length")
    return texts


def _bad(tensor: InputTensor, fault: str) -> Malformed:
    return Malformed("bad_tensor", f"The input '{tensor.name[:200]}' has {fault}.")
