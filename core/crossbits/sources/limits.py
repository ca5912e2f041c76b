"""How much a source may unpack to, and what a zip must be before it is read."""

import lzma
import zipfile
import zlib

MAX_ENTRIES = 100_000
MAX_UNPACKED_BYTES = 20_000_000_000
MAX_EXPANSION = 100  # times the packed size; pictures hardly compress, and tables about tenfold
ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError)
LOCKED_FLAG = 0x1
_ANY_EXPANSION_UNDER = 200_000_000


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
