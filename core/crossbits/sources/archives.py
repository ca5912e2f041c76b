"""Unpack a zip or a tar within stated limits, and never outside its folder."""

import copy
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO

import inflate64
from chardet import EncodingEra

from crossbits.sources.listing import is_clutter
from crossbits.sources.rows import Skipped, Source
from crossbits.sources.scratch import MAX_UNPACKED_BYTES, Scratch, check_unpacked_size
from crossbits.sources.text_files import decode

MAX_ENTRIES = 100_000
ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError)
_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
_UTF8_FLAG = 0x800
_DEFLATE64 = 9  # Windows Explorer's method for large zips


def is_archive(name: str) -> bool:
    """Return whether a name is a zip's or a tar's."""
    return name.lower().endswith(_SUFFIXES)


def check_archive(archive: zipfile.ZipFile, name: str, most_bytes: int = MAX_UNPACKED_BYTES) -> None:
    """Refuse a zip past the limits. No more is read than an entry declares, so the sizes hold."""
    entries = archive.infolist()
    _check_count(name, len(entries))
    packed = sum(entry.compress_size for entry in entries)
    check_unpacked_size(name, sum(entry.file_size for entry in entries), packed, most_bytes)
    if any(entry.flag_bits & 1 for entry in entries):
        raise ValueError(f"{name} has a password; zip the files again without one.")


def unpack(path: Path, folder: Path, scratch: Scratch) -> Source:
    """Write an archive's files into `folder`, and return a source with no rows that tells what went wrong."""
    remarks = Source()
    scratch.admit(path)
    is_zip = path.suffix.lower() == ".zip"
    for given, chunks in _zip_files(path, scratch, remarks.notes) if is_zip else _tar_files(path, scratch):
        name = given.replace("\\", "/")
        parts = PurePosixPath(name).parts
        if ".." in parts or name.startswith("/") or any(PureWindowsPath(part).drive for part in parts):
            remarks.skipped.append(Skipped(name, name, f"The path leads outside {path.name}."))
        elif parts and not name.endswith("/") and not any(map(is_clutter, parts)):
            cause = _write(folder.joinpath(*parts), chunks)
            remarks.skipped += [Skipped(name, name, cause)] if cause else []
    return remarks


def _write(target: Path, chunks: Iterator[bytes]) -> str | None:
    """Return why a file could not be written, if so."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("xb") as file:
            file.writelines(chunks)
    except (FileExistsError, NotADirectoryError):
        return "The archive holds this name twice; the first was used."
    except (*ZIP_DAMAGE, tarfile.TarError) as error:
        target.unlink(missing_ok=True)
        if isinstance(error, NotImplementedError):
            return "It is compressed in a way that cannot be read here; unzip it first."
        return "The archive's copy of this file is damaged."
    return None


def _check_count(name: str, n_entries: int) -> None:
    if n_entries > MAX_ENTRIES:
        raise ValueError(
            f"{name} has at least {n_entries:,} entries; the limit is {MAX_ENTRIES:,}. Unpack it, and give "
            "the folder."
        )


def _tar_files(path: Path, scratch: Scratch) -> Iterator[tuple[str, Iterator[bytes]]]:
    try:
        with tarfile.open(path) as archive:
            for count, entry in enumerate(archive, 1):
                _check_count(path.name, count)
                scratch.charge(path, entry.size)
                if entry.isfile() and (file := archive.extractfile(entry)):  # never a link or a device
                    yield entry.name, _chunks(file)
    except (tarfile.TarError, *ZIP_DAMAGE):
        raise ValueError(f"{path.name} is not a readable tar; it may be cut short.") from None


def _zip_files(path: Path, scratch: Scratch, notes: list[str]) -> Iterator[tuple[str, Iterator[bytes]]]:
    try:
        archive = zipfile.ZipFile(path)
    except (*ZIP_DAMAGE, UnicodeError):
        raise ValueError(f"{path.name} is not a readable zip; it may be cut short.") from None
    with archive:
        check_archive(archive, path.name)
        scratch.charge(path, sum(entry.file_size for entry in archive.infolist()))
        # Windows writes names in its own code page, and macOS in UTF-8 without saying so.
        unmarked = [
            e for e in archive.infolist() if not (e.flag_bits & _UTF8_FLAG or e.orig_filename.isascii())
        ]
        spelled = b"\n".join(entry.orig_filename.encode("cp437").replace(b"\n", b" ") for entry in unmarked)
        names, doubt, _ = decode(spelled, EncodingEra.DOS | EncodingEra.MODERN_WEB)
        if doubt:
            notes.append(f"The list of names in {path.name} {doubt}. If that is wrong, unzip it first.")
        name_of = dict(zip(unmarked, names.split("\n"), strict=False))
        for entry in archive.infolist():
            yield name_of.get(entry, entry.filename), _zip_chunks(archive, entry)


def _zip_chunks(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    if entry.compress_type != _DEFLATE64:
        with archive.open(entry) as file:
            yield from _chunks(file)
        return
    # zipfile lacks this method, but hands over the packed bytes of an entry that it takes for stored.
    packed, inflater, size, crc = copy.copy(entry), inflate64.Inflater(), 0, 0
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, entry.compress_size
    del packed.CRC
    with archive.open(packed) as file:
        while size <= entry.file_size and (piece := file.read(4096)):  # small, as it may grow 30,000 times
            try:
                chunk = inflater.inflate(piece)
            except ValueError:
                raise zipfile.BadZipFile from None
            size, crc = size + len(chunk), zlib.crc32(chunk, crc)
            yield chunk
    if (size, crc) != (entry.file_size, entry.CRC):
        raise zipfile.BadZipFile


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, 1 << 20), b"")
