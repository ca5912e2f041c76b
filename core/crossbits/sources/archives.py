"""Unpack a zip or a tar within stated limits, and never outside its folder."""

import codecs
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

from crossbits.sources.listing import is_clutter, portable_name
from crossbits.sources.rows import Skipped, Source, tidy
from crossbits.sources.text_files import is_utf8

MAX_ENTRIES = 100_000
MAX_UNPACKED_BYTES = 20_000_000_000
MAX_EXPANSION = 100  # times the packed size; pictures hardly compress, and tables about tenfold
ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError)
_ANY_EXPANSION_UNDER = 200_000_000
_DAMAGE = (*ZIP_DAMAGE, tarfile.TarError, OSError)  # gzip and bzip2 raise OSError, with no number
_LOCKED_FLAG, _UTF8_FLAG = 0x1, 0x800
_UNICODE_PATH_FIELD = 0x7075
_DEFLATE64 = 9  # Windows Explorer's method for large zips
_DOS_PAGES = {"cp1250": "cp852", "cp1251": "cp866", "cp1252": "cp850", "cp1253": "cp737", "cp1254": "cp857"}
_Files: TypeAlias = Iterator[tuple[str, Iterator[bytes] | str]]  # each name, with its bytes or why not


class TooLarge(ValueError):
    """A source is past a limit."""


class UnreadableArchive(ValueError):
    """An archive is damaged or locked as a whole."""


def is_archive(name: str) -> bool:
    return name.lower().endswith((".zip", ".tar", ".tar.gz", ".tgz"))


def is_tar(name: str) -> bool:
    return is_archive(name) and not name.lower().endswith(".zip")


def check_archive(
    archive: zipfile.ZipFile, name: str, most_bytes: int = MAX_UNPACKED_BYTES, *, may_be_locked: bool = False
) -> None:
    """Refuse a zip past the limits. No more is read than an entry declares, so the sizes hold."""
    entries = archive.infolist()
    _check_count(name, len(entries))
    packed = sum(entry.compress_size for entry in entries)
    _check_size(name, sum(entry.file_size for entry in entries), packed, most_bytes)
    if not may_be_locked and any(entry.flag_bits & _LOCKED_FLAG for entry in entries):
        raise UnreadableArchive(f"{name} has a password; zip the files again without one.")


def _check_count(name: str, n_entries: int) -> None:
    if n_entries > MAX_ENTRIES:
        cause = f"{name} has at least {n_entries:,} entries; the limit is {MAX_ENTRIES:,}."
        raise TooLarge(f"{cause} Unpack it, and give the folder.")


def _check_size(name: str, unpacked: int, packed: int, most_bytes: int) -> None:
    if unpacked > min(most_bytes, max(_ANY_EXPANSION_UNDER, MAX_EXPANSION * packed)):
        limit = f"{most_bytes / 1e9:g} GB, and {MAX_EXPANSION} times its packed size"
        raise TooLarge(
            f"{name} would unpack to {unpacked / 1e9:.1f} GB or more; a source's limit is {limit}."
        )


class Scratch(ExitStack):
    """A source's temporary folder, made when first needed, and the count of all that is unpacked into it."""

    def __init__(self) -> None:
        super().__init__()
        self.is_used = False
        self.original_names: dict[str, str] = {}  # of files and folders, by their portable names
        self._n_packed = self._n_unpacked = 0

    @cached_property
    def folder(self) -> Path:
        self.is_used = True
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="crossbits-"))).resolve()

    def original_name(self, name: str) -> str:
        return "/".join(self.original_names.get(part, part) for part in name.split("/"))

    def count_packed(self, file: Path) -> None:
        """Raise the limit for a file that is about to be unpacked, unless it came out of another."""
        if not (self.is_used and file.is_relative_to(self.folder)):
            self._n_packed += file.stat().st_size

    def count_unpacked(self, file: Path, n_bytes: int) -> None:
        self._n_unpacked += n_bytes
        _check_size(file.name, self._n_unpacked, self._n_packed, MAX_UNPACKED_BYTES)


def first_names(tar: Path) -> Iterator[str]:
    """Yield the names with which a tar begins, up to any damage."""
    with suppress(*_DAMAGE), tarfile.open(tar) as archive:
        yield from (entry.name for entry in islice(archive, 200))


def unpack(path: Path, folder: Path, scratch: Scratch, encoding: str | None, *, alone: bool) -> Source:
    """Write an archive's intact files into `folder`, and return a source that lists the others as skipped.

    If it gives nothing and is the whole source, `alone`, that is an error.
    """
    source = Source()
    is_empty = True
    scratch.count_packed(path)
    files = _tar_files(path, scratch) if is_tar(path.name) else _zip_files(path, scratch, source, encoding)
    try:
        for given, chunks in files:
            name = given.replace("\\", "/")
            parts = PurePosixPath(name).parts
            if ".." in parts or name.startswith("/") or PureWindowsPath(name).is_absolute():
                chunks = f"The path leads outside {path.name}."
            elif not parts or name.endswith("/") or any(map(is_clutter, parts)):
                continue
            portable = list(map(portable_name, parts))
            scratch.original_names |= zip(map(tidy, portable), map(tidy, parts), strict=True)
            if cause := chunks if isinstance(chunks, str) else _write(folder.joinpath(*portable), chunks):
                place = tidy(name if alone else f"{path.name}/{name}")
                source.skipped.append(Skipped(place, place, cause))
            else:
                is_empty = False
    except UnreadableArchive as error:
        if alone and is_empty:
            raise
        source.skipped.append(Skipped(path.name, path.name, str(error)))
    return source


def _write(target: Path, chunks: Iterator[bytes]) -> str | None:
    """Write a new file, or return why that cannot be done."""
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
                _check_count(path.name, count)
                scratch.count_unpacked(path, entry.size)
                if entry.isfile() and (file := archive.extractfile(entry)):
                    yield entry.name, _chunks(file)
                elif not entry.isdir():
                    yield entry.name, "It is a link or a device, not a file."
            # A tar ends with a block of zeros. tarfile also stops, silently, at a broken header.
            archive.fileobj.seek(archive.offset)
            if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise EOFError
    except _DAMAGE:
        raise UnreadableArchive(f"{path.name} is not a readable tar; it may be cut short.") from None


def _zip_files(path: Path, scratch: Scratch, source: Source, encoding: str | None) -> _Files:
    try:
        archive = zipfile.ZipFile(path)
    except (*ZIP_DAMAGE, UnicodeError):
        raise UnreadableArchive(f"{path.name} is not a readable zip; it may be cut short.") from None
    with archive:
        names = {one: _entry_name(one) for one in archive.infolist() if not one.filename.endswith("/")}
        check_archive(archive, path.name, may_be_locked=not all(e.flag_bits & _LOCKED_FLAG for e in names))
        scratch.count_unpacked(path, sum(entry.file_size for entry in names))
        # Without saying so, macOS writes names in UTF-8, and Windows in its DOS code page.
        unstated = [name for name in names.values() if isinstance(name, bytes)]
        code_page = "utf-8"
        if not all(map(is_utf8, unstated)):
            named = codecs.lookup(encoding or "utf-8").name
            code_page = "cp437" if named.startswith("utf") else _DOS_PAGES.get(named, named)  # APPNOTE, D.1
            example = unstated[0].decode(code_page, "replace")
            note = f"{path.name} does not state the encoding of names such as {example!r}. If that is wrong"
            source.notes.append(f"{note}, unzip it first, or name the encoding, such as cp932.")
        for entry, name in names.items():
            chunks = "It has a password." if entry.flag_bits & _LOCKED_FLAG else _zip_chunks(archive, entry)
            yield name if isinstance(name, str) else name.decode(code_page, "replace"), chunks


def _entry_name(entry: zipfile.ZipInfo) -> str | bytes:
    """Return a name as text if a flag or a field (APPNOTE 4.6.9) states its encoding, and else as bytes."""
    if entry.flag_bits & _UTF8_FLAG:
        return entry.filename
    spelled = entry.orig_filename.encode("cp437")
    start = struct.pack("<BI", 1, zlib.crc32(spelled))  # the field's version, and the name that it replaces
    extra = entry.extra
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        data, extra = extra[4 : 4 + size], extra[4 + size :]
        if kind == _UNICODE_PATH_FIELD and data.startswith(start) and data != start:
            return data[len(start) :].decode(errors="replace")
    return entry.filename if spelled.isascii() else spelled


def _zip_chunks(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    if entry.compress_type != _DEFLATE64:
        with archive.open(entry) as file:
            yield from _chunks(file)
        return
    import inflate64  # a slow import, and seldom needed

    # zipfile lacks this method, but hands over the packed bytes of an entry that it takes for stored.
    packed = copy.copy(entry)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, entry.compress_size
    del packed.CRC
    inflater = inflate64.Inflater()
    size = crc = 0
    with archive.open(packed) as file, suppress(ValueError):  # bad data then fails the check below
        while size <= entry.file_size and (piece := file.read(4096)):  # small, as it may grow 30,000 times
            chunk = inflater.inflate(piece)
            size, crc = size + len(chunk), zlib.crc32(chunk, crc)
            yield chunk
    if (size, crc) != (entry.file_size, entry.CRC):
        raise zipfile.BadZipFile


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, 1 << 20), b"")
