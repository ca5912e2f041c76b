"""Unpack a zip or a tar within stated limits, and never outside its folder."""

import copy
import errno
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, TypeAlias

from crossbits.sources.limits import (
    LOCKED_FLAG,
    ZIP_DAMAGE,
    UnreadableArchive,
    check_archive,
    check_entry_count,
)
from crossbits.sources.listing import is_clutter, storable
from crossbits.sources.rows import Skipped, Source, tidy
from crossbits.sources.scratch import Scratch
from crossbits.sources.text_files import decode_zip_names, is_utf8

_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
_DAMAGE = (*ZIP_DAMAGE, tarfile.TarError, OSError)  # gzip and bzip2 raise OSError, with no number
_UTF8_FLAG, _UNICODE_PATH = 0x800, 0x7075
_DEFLATE64 = 9  # Windows Explorer's method for large zips
# Each file's name, with its bytes or why it has none.
_Files: TypeAlias = Iterator[tuple[str, Iterator[bytes] | str]]


def is_archive(name: str) -> bool:
    """Return whether a name is a zip's or a tar's."""
    return name.lower().endswith(_SUFFIXES)


def is_tar(name: str) -> bool:
    """Return whether a name is a tar's."""
    return name.lower().endswith(_SUFFIXES[1:])


def first_names(tar: Path) -> list[str]:
    """Return the names with which a tar begins, if it can be read."""
    names = []
    with suppress(*_DAMAGE), tarfile.open(tar) as archive:
        for entry in islice(archive, 200):
            names.append(entry.name)  # one by one, so that those before any damage stay
    return names


def unpack(path: Path, folder: Path, scratch: Scratch, *, alone: bool, encoding: str | None = None) -> Source:
    """Write an archive's whole files into `folder`, and return a source with no rows that names the rest.

    One that gives nothing is refused if it is `alone`, and is otherwise named too.
    """
    remarks, n_written = Source(), 0
    scratch.admit(path)
    files = (
        _tar_files(path, scratch) if is_tar(path.name) else _zip_files(path, scratch, remarks.notes, encoding)
    )
    try:
        for given, chunks in files:
            name, cause = given.replace("\\", "/"), None
            parts = PurePosixPath(name).parts
            if ".." in parts or name.startswith("/") or PureWindowsPath(name).is_absolute():
                cause = f"The path leads outside {path.name}."
            elif parts and not name.endswith("/") and not any(map(is_clutter, parts)):
                stored = list(map(storable, parts))
                scratch.given_names |= zip(map(tidy, stored), map(tidy, parts), strict=True)
                cause = chunks if isinstance(chunks, str) else _write(folder.joinpath(*stored), chunks)
                n_written += not cause
            if cause:
                place = tidy(name if alone else f"{path.name}/{name}")
                remarks.skipped.append(Skipped(place, place, cause))
    except UnreadableArchive as error:
        if alone and not n_written:
            raise
        remarks.skipped.append(Skipped(path.name, path.name, str(error)))
    return remarks


def _write(target: Path, chunks: Iterator[bytes]) -> str | None:
    """Return why a file could not be written, if so."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        file = target.open("xb")
    except (FileExistsError, NotADirectoryError):
        return "The archive holds this name twice; the first was used."
    except (OSError, ValueError) as error:
        if getattr(error, "errno", None) not in (None, errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ):
            raise  # such as a full disk
        return "No file can have this name here."
    try:
        with file:
            file.writelines(chunks)
    except _DAMAGE as error:
        if getattr(error, "errno", None):
            raise
        target.unlink()
        if isinstance(error, NotImplementedError):
            return "It is compressed in a way that cannot be read here; unzip it first."
        return "The archive's copy of this file is damaged."
    return None


def _tar_files(path: Path, scratch: Scratch) -> _Files:
    try:
        with tarfile.open(path) as archive:
            for count, entry in enumerate(archive, 1):
                check_entry_count(path.name, count)
                scratch.charge(path, entry.size)
                if entry.isfile() and (file := archive.extractfile(entry)):
                    yield entry.name, _chunks(file)
                elif not entry.isdir():
                    yield entry.name, "It is a link or a device, not a file."
            # A tar ends with a block of zeros. tarfile also stops, without a word, at a broken header.
            archive.fileobj.seek(archive.offset)
            if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise EOFError
    except _DAMAGE:
        raise UnreadableArchive(f"{path.name} is not a readable tar; it may be cut short.") from None


def _zip_files(path: Path, scratch: Scratch, notes: list[str], encoding: str | None) -> _Files:
    try:
        archive = zipfile.ZipFile(path)
    except (*ZIP_DAMAGE, UnicodeError):
        raise UnreadableArchive(f"{path.name} is not a readable zip; it may be cut short.") from None
    with archive:
        entries = [entry for entry in archive.infolist() if not entry.filename.endswith("/")]
        has_open_file = not all(entry.flag_bits & LOCKED_FLAG for entry in entries)
        check_archive(archive, path.name, may_be_locked=has_open_file)
        scratch.charge(path, sum(entry.file_size for entry in entries))
        name_of = {entry: name for entry in entries if (name := _stated_name(entry))}
        # Windows writes the others in its own code page, and macOS in UTF-8 without saying so.
        unstated = [entry for entry in entries if entry not in name_of]
        spelled = b"\n".join(entry.orig_filename.encode("cp437").replace(b"\n", b" ") for entry in unstated)
        names = decode_zip_names(spelled, encoding)
        if not is_utf8(spelled):
            example = next((name for name in names.split("\n") if not name.isascii()), "")
            notes.append(
                f"{path.name} does not state the encoding of names such as {example!r}. If that is wrong, "
                "unzip it first, or name the encoding (--encoding cp932 or its like)."
            )
        name_of |= zip(unstated, names.split("\n"), strict=False)
        for entry in entries:
            chunks = "It has a password." if entry.flag_bits & LOCKED_FLAG else _zip_chunks(archive, entry)
            yield name_of.get(entry, entry.filename), chunks


def _stated_name(entry: zipfile.ZipInfo) -> str | None:
    """Return an entry's name if the zip says how it is spelled, by a flag or a field (APPNOTE 4.6.9)."""
    if entry.flag_bits & _UTF8_FLAG:
        return entry.filename
    # The field holds its version and the checksum of the name that it stands for.
    extra, start = entry.extra, struct.pack("<BI", 1, zlib.crc32(entry.orig_filename.encode("cp437")))
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        data, extra = extra[4 : 4 + size], extra[4 + size :]
        if kind == _UNICODE_PATH and data.startswith(start) and data != start:
            return data[len(start) :].decode(errors="replace")
    return entry.filename if entry.orig_filename.isascii() else None


def _zip_chunks(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    if entry.compress_type != _DEFLATE64:
        with archive.open(entry) as file:
            yield from _chunks(file)
        return
    import inflate64  # a slow import, and seldom needed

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
