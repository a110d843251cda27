"""A record as a zip of JSON and NumPy arrays. Nothing in it is executed or imported."""

import hashlib
import io
import json
import math
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from longmix import __version__
from longmix.errors import DataError
from longmix.io.sources import MOST_UNPACKED
from longmix.io.whole import StrPath, write_whole

Record = dict[str, Any]
"""Nested dicts and lists of text, numbers, None and arrays. Keys are never the user's text."""

FORMAT, VERSION = "longmix result", 1
_LABEL, _RECORD = "longmix.json", "result.json"
_LARGEST_LABEL = 2**16
_ZIP = b"PK\x03\x04"


def write(path: StrPath, record: Record) -> None:
    arrays: dict[bytes, str] = {}
    text = _json(_packed(record, "arrays", arrays))
    members = {_RECORD: text} | {name: content for content, name in arrays.items()}
    label = {"format": FORMAT, "version": VERSION, "written_by": __version__}
    members = {_LABEL: _json(label | {"sha256": digest(members)})} | members
    # Packing only small files keeps every file within the limit on unpacking.
    small = sum(map(len, members.values())) <= MOST_UNPACKED
    with write_whole(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, content in members.items():
            # Left to itself, zipfile would record the time and the operating system.
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o600 << 16
            method = zipfile.ZIP_DEFLATED if small and _shrinks(content) else zipfile.ZIP_STORED
            archive.writestr(entry, content, method, compresslevel=1)


def read(path: StrPath) -> Record:
    """The record in a file, once it is known to be as it was written."""
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"lx.load takes a file's name, and was given {type(path).__name__}.")
    name = os.fspath(path)
    file = _zip_file(name)
    try:
        with zipfile.ZipFile(file) as archive:
            expected = _label(archive, name)["sha256"]
            members = _members(archive, name, file.stat().st_size)
        if digest(members) != expected:
            raise damaged(name)
        return _unpacked(json.loads(members[_RECORD]), members)
    except DataError:
        raise
    except Exception as error:
        # zipfile, zlib, json and NumPy have a dozen kinds of complaint about broken bytes.
        raise damaged(name) from error


def digest(members: Mapping[str, bytes]) -> str:
    """The SHA-256 of the lines that ``sha256sum`` prints for the members, in order of name."""
    lines = (f"{hashlib.sha256(members[name]).hexdigest()}  {name}\n" for name in sorted(members))
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def damaged(name: str) -> DataError:
    return DataError(
        f"{name} is damaged: it was cut short or changed after it was saved. Use another copy, "
        "or save the result again."
    )


def _zip_file(name: str) -> Path:
    """The file, if it can be read and starts as a zip does."""
    try:
        file = Path(name).expanduser()
        if file.exists() and not file.is_file():
            raise DataError(f"Cannot read {name}: it is a folder, or no ordinary file.")
        with file.open("rb") as opened:
            start = opened.read(len(_ZIP))
    except (OSError, ValueError, RuntimeError) as error:
        raise DataError(
            f"Cannot read {name}: {getattr(error, 'strerror', None) or error}."
        ) from None
    if not start:
        raise DataError(f"{name} is empty. Use another copy, or save the result again.")
    if not _ZIP.startswith(start):
        raise _foreign(name)
    return file


def _foreign(name: str) -> DataError:
    return DataError(
        f"{name} is not a result that longmix saved. lx.load opens what save() wrote, and lx.read "
        "opens tables of data."
    )


def _label(archive: zipfile.ZipFile, name: str) -> Record:
    if _LABEL not in archive.namelist():
        raise damaged(name) if _RECORD in archive.namelist() else _foreign(name)
    # zipfile bounds what one read unpacks only for these methods.
    if {x.compress_type for x in archive.infolist()} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise damaged(name)
    with archive.open(_LABEL) as opened:
        label = json.loads(opened.read(_LARGEST_LABEL))
    if label["format"] != FORMAT:
        raise _foreign(name)
    if type(version := label["version"]) is not int or version < 1:
        raise damaged(name)
    if version > VERSION:
        raise DataError(
            f"{name} was saved by a newer longmix than this one, which is {__version__} (it has "
            f"format {version}, and this reads up to {VERSION}). Upgrade longmix to open it."
        )
    return label


def _members(archive: zipfile.ZipFile, name: str, size: int) -> dict[str, bytes]:
    entries = [x for x in archive.infolist() if x.filename != _LABEL and not x.is_dir()]
    if sum(entry.file_size for entry in entries) > max(MOST_UNPACKED, size):
        raise DataError(
            f"{name} is damaged or was packed again: it would unpack to over "
            f"{MOST_UNPACKED // 2**20} MB, and longmix packs nothing so large. Use another copy."
        )
    members = {}
    for entry in entries:
        with archive.open(entry) as opened:
            members[entry.filename] = opened.read(entry.file_size)
    return members


def _shrinks(content: bytes) -> bool:
    """Long arrays of floats hardly do, and would take most of the time."""
    return len(content) < 2**16 or b"'<f8'" not in content[:64]


def _json(value: Any) -> bytes:
    return json.dumps(value, indent=1, allow_nan=False).encode("ascii")


def _packed(value: Any, place: str, arrays: dict[bytes, str]) -> Any:
    """The value for JSON. Each distinct array joins ``arrays``, named after its first place."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$number": str(value)}
    if isinstance(value, np.ndarray):
        little = value.astype(value.dtype.newbyteorder("<"), order="C", copy=False)
        buffer = io.BytesIO()
        np.save(buffer, little, allow_pickle=False)
        return {"$array": arrays.setdefault(buffer.getvalue(), f"{place}.npy")}
    if isinstance(value, dict):
        return {key: _packed(item, f"{place}/{key}", arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [
            item if type(item) in (str, int) else _packed(item, f"{place}/{number}", arrays)
            for number, item in enumerate(value)
        ]
    return value


def _unpacked(value: Any, members: Mapping[str, bytes]) -> Any:
    if isinstance(value, list):
        return [_unpacked(x, members) if isinstance(x, list | dict) else x for x in value]
    if not isinstance(value, dict):
        return value
    if "$number" in value:
        return float(value["$number"])
    if "$array" in value:
        return np.lib.format.read_array(io.BytesIO(members[value["$array"]]), allow_pickle=False)
    return {key: _unpacked(item, members) for key, item in value.items()}
