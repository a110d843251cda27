"""A file's or stream's bytes, unpacked, and the format that they are in."""

import bz2
import gzip
import lzma
import os
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import pyarrow as pa

from longmix.errors import DataError, LongmixError, listing, suggestion

# Tables pack about tenfold. Only a file past both of these limits is refused.
MOST_PACKING, MOST_UNPACKED = 200, 2**28

FORMATS = {
    "csv": "delimited text",
    "excel": "a spreadsheet workbook",
    "parquet": "Parquet data",
    "sas": "a SAS data set",
    "xpt": "a SAS transport file",
    "stata": "Stata data",
    "spss": "SPSS data",
    "rds": "an R object",
}
_SUFFIXES = {
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".sav", ".zsav"], "spss"),
    ".sas7bdat": "sas",
    ".xpt": "xpt",
    ".dta": "stata",
    ".rds": "rds",
}
_SIGNATURES = {
    "excel": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1[\x00-\x08\x15]",
    "sas": rb"\x00{12}\xc2\xea\x81\x60",
    "xpt": rb"HEADER RECORD\*{7}LIB",
    "stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "spss": rb"\$FL[23]",
    "rds": rb"X\n\x00\x00\x00|A\n[23]\n\d{5}",
}
_NOT_TABLES = {
    rb"RD[XA][23]\n": "an R workspace. Save the one table with saveRDS()",
    rb"%PDF-": "a PDF document. Export the table as CSV",
    rb"\x89PNG|\xff\xd8\xff": "a picture",
    rb"ARROW1": "Arrow data. Save it as Parquet",
    rb"(?i)\s*<(!doctype|html|table|\?xml)": "a web page or XML. Export the table as CSV",
    rb"\s*(\[\s*)?\{\s*\"": "JSON. Export the table as CSV",
}
_PACKINGS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}
_PACKED_SUFFIX = re.compile(r"\.(gz|bz2|xz|zst|zip)$")


@dataclass(frozen=True, slots=True)
class Source:
    """Unpacked contents. ``path`` is set where a file holds exactly those."""

    name: str
    content: bytes
    format: str
    path: Path | None


def open_source(source: Any, format: str | None) -> Source:
    """Read a path, an open file or ``"-"`` for standard input."""
    if format is not None and format not in list(FORMATS):
        raise DataError(f"The format {format!r} is not known. {suggestion(format, FORMATS)}")
    name, raw, path = _load(source)
    with parsing(name, "a compressed file"):
        content = _unpack(raw, name)
    if not content or content.isspace():
        raise DataError(f"{name} is empty.")
    return Source(name, content, format or _format(name, content), path if content is raw else None)


@contextmanager
def parsing(name: str, kind: str, advice: str = "") -> Iterator[None]:
    """Blame the file: on a damaged one, parsers fail wherever they are, with any kind of error."""
    try:
        yield
    except (LongmixError, MemoryError):
        raise
    except Exception as error:
        raise damaged(name, kind, error, advice) from error


def damaged(name: str, kind: str, error: object, advice: str = "") -> DataError:
    """The error for a file that its format's reader gave up on."""
    detail = " ".join(str(error).split())[:160].rstrip(".") or type(error).__name__
    return DataError(
        f"{name} cannot be read as {kind} ({detail}). It may be truncated, damaged or protected "
        f"by a password: copy or export it again.{advice}"
    )


def _load(source: Any) -> tuple[str, bytes, Path | None]:
    if isinstance(source, str) and source == "-":
        if sys.stdin is None:
            raise DataError("Standard input is closed.")
        return "standard input", _drain(sys.stdin), None
    if hasattr(source, "read"):
        return str(getattr(source, "name", "the stream")), _drain(source), None
    if not isinstance(source, str | os.PathLike):
        raise DataError(f"read takes a path or an open file, not a {type(source).__name__}.")
    name, path = os.fspath(source), Path(os.path.expanduser(source))
    try:
        return name, path.read_bytes(), path if path.is_file() else None
    except FileNotFoundError:
        raise DataError(f"There is no file {name}.{_nearby(name, path)}") from None
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot read {name}: {getattr(error, 'strerror', error)}.") from error


def _drain(stream: Any) -> bytes:
    content = getattr(stream, "buffer", stream).read()
    return content.encode() if isinstance(content, str) else bytes(content)


def _nearby(name: str, path: Path) -> str:
    if re.match(r"\w+://", name):
        return " Addresses are not fetched: download the file first."
    advice = suggestion(path.name, (file.name for file in path.parent.glob("*.*")))
    return f" {advice}" if advice.endswith("?") else ""


def _unpack(raw: bytes, name: str) -> bytes:
    most = max(MOST_UNPACKED, MOST_PACKING * len(raw))
    if raw.startswith(b"PK\x03\x04"):
        return _unzip(raw, name, most)
    for signature, opener in _PACKINGS.items():
        if re.match(signature, raw):
            with opener(BytesIO(raw)) as file:
                pieces, size = [], 0
                while piece := file.read(2**24):
                    pieces.append(piece)
                    size += len(piece)
                    _check_packing(size, most, name)
            return b"".join(pieces)
    return raw


def _unzip(raw: bytes, name: str, most: int) -> bytes:
    """The one file in an archive. A workbook is an archive too, and stays as it is."""
    with zipfile.ZipFile(BytesIO(raw)) as archive:
        _check_packing(sum(member.file_size for member in archive.infolist()), most, name)
        members = [m for m in archive.namelist() if not m.endswith("/") and "__MACOSX" not in m]
        if {"[Content_Types].xml", "content.xml"} & set(members):
            return raw
        if len(members) != 1:
            raise DataError(f"{name} holds {listing(members, 5)}. Unpack it, and name one file.")
        return archive.read(members[0])


def _check_packing(size: int, most: int, name: str) -> None:
    if size > most:
        raise DataError(
            f"{name} unpacks to over {MOST_PACKING} times its size, which tables rarely do. "
            "If that is right, unpack it first."
        )


def _format(name: str, content: bytes) -> str:
    head = content[:512]
    for signature, what in _NOT_TABLES.items():
        if re.match(signature, head):
            raise DataError(f"{name} holds {what}.")
    found = next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, head)), "csv")
    suffix = os.path.splitext(_PACKED_SUFFIX.sub("", name.lower()))[1]
    if (named := _SUFFIXES.get(suffix, found)) == found:
        return found
    if found == "csv" and b"\0" in head:
        raise damaged(name, FORMATS[named], "it does not start as one does")
    raise DataError(
        f"{name} is named as {FORMATS[named]}, but seems to hold {FORMATS[found]}. "
        f"Rename it, or read it with format={found!r} (--format {found})."
    )
