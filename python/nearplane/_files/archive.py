"""The container of a model file: an uncompressed ZIP archive of .npy arrays and one JSON file.

The archive's comment is the SHA-256 of every byte before it. Arrays start on a 64-byte boundary,
so that they can be used where they lie in a memory map.
"""

import hashlib
import json
import math
import mmap
import struct
import zipfile
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from nearplane._types import Array

MANIFEST = "model.json"
# Array dtypes that hold no pointers: booleans, numbers, fixed-width text and times.
PLAIN_KINDS = "biufSUMm"
# Smaller arrays are read into memory.
MAP_FROM_BYTES = 1 << 20

_ALIGNMENT = 64
_DIGEST_BYTES = 2 * hashlib.sha256().digest_size
_LOCAL_HEADER = struct.Struct("<26xHH")  # Ends with the lengths of the name and the extra fields.
_ZIP64_FIELD_BYTES = 20
_PADDING_FIELD = struct.Struct("<HHH")  # ZIP's extra field for alignment: id, size, boundary.
_PADDING_ID = 0xA11E


def write_archive(file: BinaryIO, manifest: Any, arrays: Mapping[str, Array]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(_aligned_entry(name, file.tell()), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)
        archive.comment = bytes(_DIGEST_BYTES)
    file.write(_digest(file))


def _aligned_entry(name: str, position: int) -> zipfile.ZipInfo:
    # A .npy header is itself padded to a multiple of 64 bytes.
    headers = _LOCAL_HEADER.size + len(name) + _PADDING_FIELD.size + _ZIP64_FIELD_BYTES
    padding = -(position + headers) % _ALIGNMENT
    entry = zipfile.ZipInfo(name)
    entry.extra = _PADDING_FIELD.pack(_PADDING_ID, 2 + padding, _ALIGNMENT) + bytes(padding)
    return entry


def _digest(file: BinaryIO) -> bytes:
    """Hash all but the end of the file, and leave it positioned where the digest belongs."""
    remaining = file.seek(-_DIGEST_BYTES, 2)
    file.seek(0)
    digest = hashlib.sha256()
    while chunk := file.read(min(remaining, 1 << 20)):
        digest.update(chunk)
        remaining -= len(chunk)
    return digest.hexdigest().encode()


class ArchiveReader:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._archive = zipfile.ZipFile(file)
        self._arrays: dict[str, Array] = {}
        self._map: mmap.mmap | None = None

    def manifest(self) -> Any:
        return json.loads(self._archive.read(self._entry(MANIFEST)))

    def verify(self) -> None:
        if _digest(self._file) != self._file.read():
            raise ValueError("its checksum does not match its contents")

    def array(self, name: str) -> Array:
        if name not in self._arrays:
            self._arrays[name] = self._read_array(self._entry(name))
        return self._arrays[name]

    def _entry(self, name: str) -> zipfile.ZipInfo:
        entry = self._archive.getinfo(name)
        if entry.compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"{name} is compressed")
        return entry

    def _read_array(self, entry: zipfile.ZipInfo) -> Array:
        file = self._file
        file.seek(entry.header_offset)
        start = file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), 1)
        npy.read_magic(file)
        shape, fortran_order, dtype = npy.read_array_header_1_0(file)
        offset, size = file.tell(), math.prod(shape) * dtype.itemsize
        if dtype.kind not in PLAIN_KINDS or offset + size != start + entry.file_size:
            raise ValueError(f"{entry.filename} is not a plain array of the size that it states")
        if math.prod(shape) > entry.file_size:  # Text of width zero takes no room until it is used.
            raise ValueError(f"{entry.filename} has more items than bytes")
        order: Any = "F" if fortran_order else "C"
        if size < MAP_FROM_BYTES:
            return np.ndarray(shape, dtype, file.read(size), order=order).copy(order)
        self._map = self._map or mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.ndarray(shape, dtype, self._map, offset, order=order)
