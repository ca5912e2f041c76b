"""Unpack a zip within stated limits, and never outside its folder."""

import lzma
import shutil
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath

from crossbits.collection.ingest.records import Skipped

MAX_UNPACKED_BYTES = 20_000_000_000
MAX_ENTRIES = 100_000
MAX_EXPANSION = 100  # times the packed size; pictures hardly compress, and tables about tenfold
_ANY_EXPANSION_UNDER = 200_000_000
_UTF8_FLAG = 0x800
ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError)


def is_clutter(name: str) -> bool:
    """Return whether an operating system or an editor, not the user, put this file or folder there."""
    return name.startswith((".", "~$")) or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")


def check_archive(archive: zipfile.ZipFile, name: str, most_bytes: int = MAX_UNPACKED_BYTES) -> None:
    """Refuse a zip past the limits. zipfile reads no more than an entry declares, so the sizes hold."""
    entries = archive.infolist()
    if len(entries) > MAX_ENTRIES:
        raise ValueError(f"{name} has {len(entries):,} entries; the limit is {MAX_ENTRIES:,}.")
    unpacked = sum(entry.file_size for entry in entries)
    packed = sum(entry.compress_size for entry in entries)
    if unpacked > min(most_bytes, max(_ANY_EXPANSION_UNDER, MAX_EXPANSION * packed)):
        raise ValueError(
            f"{name} would unpack to {unpacked / 1e9:.1f} GB; the limit is {most_bytes / 1e9:g} GB, "
            f"and {MAX_EXPANSION} times its packed size."
        )
    if any(entry.flag_bits & 1 for entry in entries):
        raise ValueError(f"{name} has a password; zip the files again without one.")


def unpack(path: Path, folder: Path) -> list[Skipped]:
    """Write the zip's files into `folder`, and return the entries that could not be."""
    try:
        archive = zipfile.ZipFile(path)
    except ZIP_DAMAGE:
        raise ValueError(f"{path.name} is not a readable zip; it may be cut short.") from None
    skipped = []
    with archive:
        check_archive(archive, path.name)
        for entry in archive.infolist():
            name = _entry_name(entry)
            parts = PurePosixPath(name).parts
            if ".." in parts or name.startswith("/") or any(PureWindowsPath(part).drive for part in parts):
                skipped.append(Skipped(name, name, "The path leads outside the zip."))
            elif parts and not name.endswith("/") and not any(map(is_clutter, parts)):
                target = folder.joinpath(*parts)
                try:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with archive.open(entry) as packed, target.open("xb") as file:
                        shutil.copyfileobj(packed, file)
                except (FileExistsError, NotADirectoryError):
                    skipped.append(Skipped(name, name, "The zip holds this name twice; the first was used."))
                except ZIP_DAMAGE:
                    target.unlink(missing_ok=True)
                    skipped.append(Skipped(name, name, "The zip's copy of this file is damaged."))
    return skipped


def _entry_name(entry: zipfile.ZipInfo) -> str:
    name = entry.filename
    if not entry.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):  # macOS writes UTF-8 names without saying so
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")
