"""The zip: a header, the model's description, and its arrays in one `.npy` member for each dtype.

A member holds the arrays of its dtype end to end, since a member for each of a forest's thousand
arrays would take longer to open than to read. Nothing is compressed, so the arrays of a file never
need more memory than its own size.
"""

import io
import json
import math
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_STORED, ZipFile, ZipInfo, is_zipfile

import numpy as np
from numpy.lib import format as npy

import fastml
from fastml._core.values import Array
from fastml._files import File

FORMAT_VERSION = 1
HEADER = "fastml.json"
DESCRIPTION = "model.json"
LAYOUT = "arrays.json"
# Booleans, numbers, times and fixed-width text: the dtypes whose bytes are the whole value.
STORED_KINDS = "biufcmMSU"

# Small enough to stay in the cache between the checksum and the copy.
_CHUNK_BYTES = 2**18


def write(path: File, description: str, arrays: list[Array]) -> None:
    pools: dict[np.dtype[Any], list[Array]] = {}
    numbers: dict[np.dtype[Any], int] = {}
    layout = []
    for array in arrays:
        dtype = array.dtype.newbyteorder("<")
        is_fortran = array.flags.fnc
        pools.setdefault(dtype, []).append(array.T if is_fortran else array)
        number = numbers.setdefault(dtype, len(numbers))
        layout.append([number, array.shape, "F" if is_fortran else "C"])

    with _replacing(path) as file, ZipFile(file, "w") as archive:
        archive.writestr(ZipInfo(DESCRIPTION), description)
        archive.writestr(ZipInfo(LAYOUT), json.dumps(layout, separators=(",", ":")))
        for dtype, pool in pools.items():
            with archive.open(ZipInfo(f"{numbers[dtype]}.npy"), "w", force_zip64=True) as member:
                size = sum(array.size for array in pool)
                fields = {"descr": dtype.str, "fortran_order": False, "shape": (size,)}
                npy.write_array_header_1_0(member, fields)
                for array in pool:
                    member.write(np.ascontiguousarray(array, dtype).ravel().view(np.uint8).data)
        header = {"format_version": FORMAT_VERSION, "written_by": fastml.__version__}
        archive.writestr(ZipInfo(HEADER), json.dumps(header | {"checksums": _checksums(archive)}))


def read(path: File, rebuild: Callable[[bytes, list[Array]], Any]) -> Any:
    """Return what `rebuild` makes of a file's description and arrays."""
    file: IO[bytes]
    with ExitStack() as stack:
        if isinstance(path, str | os.PathLike):
            file, name = stack.enter_context(open(path, "rb")), repr(os.fspath(path))
        else:
            file, name = path, "The file"
        with _reporting_damage(name):
            archive = stack.enter_context(ZipFile(file)) if is_zipfile(file) else None
        if archive is None or HEADER not in archive.namelist():
            raise ValueError(f"{name} is cut short, or is not a model file from fastml.save.")
        with _reporting_damage(name):
            _check_sizes(archive.infolist(), file.seek(0, io.SEEK_END))
            header = json.loads(archive.read(HEADER))
            version, writer = header["format_version"], header["written_by"]
        if version != FORMAT_VERSION:
            raise ValueError(
                f"{name} has format version {version!r}, from fastml {writer}, but this release "
                f"reads version {FORMAT_VERSION}. Upgrade fastml to open it."
            )
        with _reporting_damage(name):
            if header["checksums"] != _checksums(archive):
                raise ValueError("Its members are not those that were saved.")
            arrays = _read_arrays(archive, json.loads(archive.read(LAYOUT)))
            return rebuild(archive.read(DESCRIPTION), arrays)


@contextmanager
def _replacing(path: File) -> Iterator[IO[bytes]]:
    """Open a draft that takes the place of `path` once all of it is written."""
    if not isinstance(path, str | os.PathLike):
        yield path
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {os.fspath(path)!r}: its folder does not exist.")
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise PermissionError(f"Cannot save to {os.fspath(path)!r}: it is not a writable file.")
    draft = target.with_name(f".fastml-{secrets.token_hex(8)}.draft")
    try:
        with draft.open("xb") as file:
            if replaces := target.exists():
                shutil.copymode(target, draft)  # A private file stays private.
            yield file
            if replaces:  # Or else a power cut could lose the old model as well as the new.
                file.flush()
                os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _reporting_damage(name: str) -> Iterator[None]:
    """Report any failure as damage: a wrong value in a file can trip any line that reads it."""
    try:
        yield
    except (MemoryError, ModuleNotFoundError):
        raise
    except Exception as error:
        cause = error if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        raise ValueError(f"{name} is damaged, and cannot be loaded. {cause}") from error


def _checksums(archive: ZipFile) -> dict[str, int]:
    """Return what ties the members together: a zip tool gives an edited one a valid checksum."""
    return {entry.filename: entry.CRC for entry in archive.infolist() if entry.filename != HEADER}


def _check_sizes(members: list[ZipInfo], size: int) -> None:
    if any(member.compress_type != ZIP_STORED for member in members):
        raise ValueError("Its members are compressed, which fastml.save never does.")
    declared = sum(max(member.file_size, member.compress_size) for member in members)
    if declared > size:
        raise ValueError(f"It declares {declared:,} bytes, but has {size:,}.")


def _read_arrays(archive: ZipFile, layout: list[Any]) -> list[Array]:
    by_member: dict[int, list[int]] = {}
    for index, (number, shape, _) in enumerate(layout):
        if not all(type(length) is int and length >= 0 for length in shape):
            raise ValueError(f"An array has the shape {shape}.")
        by_member.setdefault(number, []).append(index)

    arrays: list[Any] = [None] * len(layout)
    for number, indices in by_member.items():
        entry = archive.getinfo(f"{number:d}.npy")
        with archive.open(entry) as member:
            npy.read_magic(member)
            declared, _, dtype = npy.read_array_header_1_0(member)
            size = sum(math.prod(layout[index][1]) for index in indices)
            if dtype.kind not in STORED_KINDS or not dtype.itemsize:
                raise ValueError(f"{entry.filename} has the dtype {dtype}.")
            if declared != (size,) or size * dtype.itemsize != entry.file_size - member.tell():
                raise ValueError(f"{entry.filename} does not hold the {size:,} values declared.")
            for index in indices:
                _, shape, order = layout[index]
                arrays[index] = _read_array(member, dtype, shape, order)
    return arrays


def _read_array(member: IO[bytes], dtype: np.dtype[Any], shape: list[int], order: Any) -> Array:
    array = np.empty(shape, dtype, order)
    unread = array.ravel("K").view(np.uint8).data
    for start in range(0, len(unread), _CHUNK_BYTES):
        chunk = unread[start : start + _CHUNK_BYTES]
        chunk[:] = member.read(len(chunk))
    return array.astype(dtype.newbyteorder("="), copy=False)
