"""collection.json, which says which bytes of which files count, and its copy.

The copy is written just after it. So a kill can leave the copy behind, but only a mishap can leave it ahead,
as when an older collection.json is put back.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from crossbits.collection.storage import tables
from crossbits.collection.storage.atomic import sync_folder, write_whole
from crossbits.collection.storage.places import FORMAT, MANIFEST, MANIFEST_COPY

VERSION = 3
Manifest: TypeAlias = dict[str, Any]


def next_manifest(folder: Path, contents: Manifest) -> Manifest:
    """Return the manifest of the state that follows the folder's."""
    generation = max((_generation(whole(folder / name)) for name in (MANIFEST, MANIFEST_COPY)), default=0) + 1
    manifest = {"format": FORMAT, "version": VERSION, "generation": generation, **contents}
    return manifest | {"checksum": tables.checksum(manifest)}


def put(folder: Path, manifest: Manifest) -> None:
    """Make a state the folder's, in one step."""
    data = json.dumps(manifest, indent=1).encode()
    sync_folder(folder)
    write_whole(folder / MANIFEST, data)
    with suppress(OSError):  # the change has been made, and so must not be reported as failed
        sync_folder(folder)
        write_whole(folder / MANIFEST_COPY, data)


def whole(file: Path) -> Manifest | None:
    """Return the manifest in a file, if it is of version 2 or later and matches its checksum."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        manifest = json.loads(file.read_bytes())
        tables.extents(manifest)
        return manifest
    return None


def is_overtaken(folder: Path, manifest: Manifest) -> bool:
    """Return whether the folder's files have gone on past this manifest."""
    copy = whole(folder / MANIFEST_COPY)
    if copy is None or copy["lineage"] != manifest.get("lineage") or copy["checksum"] == manifest["checksum"]:
        return False
    return _generation(copy) >= _generation(manifest)


def _generation(manifest: Manifest | None) -> int:
    return manifest.get("generation", 0) if manifest else 0
