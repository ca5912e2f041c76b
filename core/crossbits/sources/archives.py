"""Unpack a zip or a tar within stated limits, and never outside its folder."""

import copy
import errno
import lzma
import struct
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from itertools import islice
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, TypeAlias

from crossbits.sources.listing import is_clutter, storable
from crossbits.sources.rows import Skipped, Source, tidy
from crossbits.sources.text_files import decode_zip_names, is_utf8

MAX_ENTRIES = 100_000
MAX_UNPACKED_BYTES = 20_000_000_000
MAX_EXPANSION = 100  # times the packed size; pictures hardly compress, and tables about tenfold
ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError)
LOCKED_FLAG = 0x1
_ANY_EXPANSION_UNDER = 200_000_000
_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
_DAMAGE = (*ZIP_DAMAGE, tarfile.TarError, OSError)  # gzip and bzip2 raise OSError, with no number
_UTF8_FLAG, _UNICODE_PATH = 0x800, 0x7075
_DEFLATE64 = 9  # Windows Explorer's method for large zips
# Each file's name, with its bytes or why it has none.
_Files: TypeAlias = Iterator[tuple[str, Iterator[bytes] | str]]


class TooLarge(ValueError):
    """A source is past a limit."""


class UnreadableArchive(ValueError):
    """An archive gives nothing, or nothing more."""


def check_archive(
    archive: zipfile.ZipFile, name: str, most_bytes: int = MAX_UNPACKED_BYTES, *, may_be_locked: bool = False
) -> None:
    """Refuse a zip past the limits. No more is read than an entry declares, so the sizes hold."""
    entries = archive.infolist()
    check_entry_count(name, len(entries))
    packed = sum(entry.compress_size for entry in entries)
    check_unpacked_size(name, sum(entry.file_size for entry in entries), packed, most_bytes)
    if not may_be_locked and any(entry.flag_bits & LOCKED_FLAG for entry in entries):
        raise UnreadableArchive(f"{name} has a password; zip the files again without one.")


def check_entry_count(name: str, n_entries: int) -> None:
    """Refuse an archive of too many files."""
    if n_entries > MAX_ENTRIES:
        raise TooLarge(
            f"{name} has at least {n_entries:,} entries; the limit is {MAX_ENTRIES:,}. Unpack it, and give "
            "the folder."
        )


def check_unpacked_size(name: str, unpacked: int, packed: int, most_bytes: int = MAX_UNPACKED_BYTES) -> None:
    """Refuse to unpack so many bytes out of so few."""
    if unpacked > min(most_bytes, max(_ANY_EXPANSION_UNDER, MAX_EXPANSION * packed)):
        raise TooLarge(
            f"{name} would unpack to {unpacked / 1e9:.1f} GB or more; the limit for a source is "
            f"{most_bytes / 1e9:g} GB, and {MAX_EXPANSION} times its packed size."
        )


class Scratch:
    """One source's folder. It is made when first needed, and deleted when `stack` closes."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._packed, self._unpacked, self._n_kept = stack, 0, 0, 0
        self.is_used = False
        self.given_names: dict[str, str] = {}  # of files and folders, by the names they were unpacked under

    @cached_property
    def folder(self) -> Path:
        """Where files go."""
        self.is_used = True
        return Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="crossbits-"))).resolve()

    def as_given(self, name: str) -> str:
        """Return an unpacked path's name as its archive has it."""
        return "/".join(self.given_names.get(part, part) for part in name.split("/"))

    def admit(self, packed: Path) -> None:
        """Allow for a file that is about to be unpacked. One that came out of another earns nothing."""
        if not (self.is_used and packed.is_relative_to(self.folder)):
            self._packed += packed.stat().st_size

    def charge(self, packed: Path, n_bytes: int) -> None:
        """Count bytes that come out of a file, and refuse them past the limits."""
        self._unpacked += n_bytes
        check_unpacked_size(packed.name, self._unpacked, self._packed)

    def keep(self, packed: Path, data: bytes) -> str:
        """Write a file that has no name of its own, and return its path."""
        self.charge(packed, len(data))
        self._n_kept += 1
        (path := self.folder / f".embedded-{self._n_kept}").write_bytes(data)
        return str(path)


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
                "unzip it first, or name the encoding, such as cp932."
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
