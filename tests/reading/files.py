"""Write small folders and archives, and read them as a build would."""

import io
import tarfile
import zipfile

from crossbits.sources.opening import open_source
from crossbits.sources.rows import Reading


def as_bytes(content):
    return content if isinstance(content, bytes) else content.encode()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(as_bytes(content))
    return folder


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def tarred(path, files):
    with tarfile.open(path, "w" if path.suffix == ".tar" else "w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(as_bytes(content))
            archive.addfile(entry, io.BytesIO(as_bytes(content)))
    return path


def read(path, **reading):
    """Return each row's name, text and labels, and why others were skipped."""
    with open_source(path, Reading(**reading)) as source:
        causes = [one.cause for one in source.skipped]
        return [(row.name, row.text, row.labels) for row in source.rows], causes


def notes(path, **reading):
    with open_source(path, Reading(**reading)) as source:
        return source.notes
