"""The forms that say where new items come from, and that follow a collection's sources."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial
from pathlib import Path

import streamlit as st

from crossbits.collection import Collection, Item
from crossbits.sources.grids import UnclearColumns
from crossbits.sources.opening import Uploads
from crossbits.sources.text_files import WrongEncoding
from crossbits.ui.shared.cards import show_table
from crossbits.ui.shared.collections import Target
from crossbits.ui.shared.job_controls import is_busy, job_button, own_jobs
from crossbits.ui.shared.jobs import Outcome, Question, in_turn
from crossbits.ui.shared.messages import excerpt, first_few, plain, scroll_box, valid_unicode, warn
from crossbits.ui.shared.settings import Settings, cleared
from crossbits.ui.shared.uploads import PendingUploads, digest
from crossbits.utils.messages import Progress
from crossbits.utils.paths import ASSETS

_COLUMNS = {"image": "image_column", "text": "text_column", "label": "label_column"}  # settings by role
_READING_SETTINGS = ("encoding", *_COLUMNS.values())  # which hold for one source only
SOURCE_SETTINGS = ("path", *_READING_SETTINGS)
SYNC_SETTINGS = ("source", "moved_to", "reread", "removing")
_NO_COLUMN = "(none)"
_ENCODINGS = {
    None: "UTF-8",
    "cp1252": "Western European (cp1252)",
    "mac-roman": "Western European, older Mac (mac-roman)",
    "cp1250": "Central European (cp1250)",
    "cp1251": "Cyrillic (cp1251)",
    "cp1253": "Greek (cp1253)",
    "cp1254": "Turkish (cp1254)",
    "cp1255": "Hebrew (cp1255)",
    "cp1256": "Arabic (cp1256)",
    "cp1257": "Baltic (cp1257)",
    "cp1258": "Vietnamese (cp1258)",
    "cp874": "Thai (cp874)",
    "cp932": "Japanese (cp932)",
    "cp949": "Korean (cp949)",
    "gb18030": "Simplified Chinese (gb18030)",
    "cp950": "Traditional Chinese (cp950)",
}
_HELP = (
    "Pictures with a table (CSV, TSV, xlsx, JSON, Parquet), with same-named .txt captions or with "
    "descriptions inside them; or a zip or tar of those, whose subfolders become labels."
)
_MOST_NAMED = 100


@contextmanager
def guarded_uploads() -> Iterator[None]:
    """Hold an uploader. While it works, a click in the container "after-uploads" waits for it."""
    script = (ASSETS / "uploads.js").read_text(encoding="utf-8")
    with st.container(key="uploads"):
        st.html(f"<script>{script}</script>", unsafe_allow_javascript=True)
        yield


def choose_source(settings: Settings, uploads: PendingUploads) -> None:
    """Draw the uploader, the path, and the choices of how to read them."""
    also = cleared(*_READING_SETTINGS)
    with guarded_uploads():
        uploads.show_uploader(settings, also, _HELP)
    with st.container(horizontal=True, vertical_alignment="center"):
        if names := uploads.names():
            st.markdown(plain(f"{len(names):,} uploaded: {', '.join(first_few(names))}"), width="content")
            key = f"remove-uploads-{uploads.folder.name}"
            settings.button("Remove the uploads", key, also, uploads.clear, disabled=is_busy())
        if uploads.notes:
            warn(" ".join(uploads.notes))
    if uploads.visitor.is_host:
        settings.text("Or a folder, table or zip on this machine", "path", also=also)

    encoding = settings.select("The text's encoding", "encoding", _ENCODINGS, None, width=300)
    columns = [name for name in map(settings.get, _COLUMNS.values()) if name and name != "auto"]
    for job in own_jobs():
        if isinstance(job.error, WrongEncoding):
            st.caption(f"Line {job.error.number:,} then reads:")
            st.code(job.error.line.decode(encoding or "utf-8", "replace"), language=None, wrap_lines=True)
        elif isinstance(job.error, UnclearColumns):
            columns = [*job.error.columns, *columns]
    titles = {None: "Guess"} | {column: column or "Guess" for column in (*columns, _NO_COLUMN)}
    with st.container(horizontal=True):
        for role, name in _COLUMNS.items() if columns else ():
            settings.select(f"The {role} column", name, titles, None)


@contextmanager
def chosen_source(settings: Settings, uploads: PendingUploads) -> Iterator[tuple[Path | Uploads, dict]]:
    """Yield the source and how to read it, in a job. If all goes well, its uploads are then deleted."""
    is_host = uploads.visitor.is_host
    path = _typed_path(settings, "path") if is_host else ""
    if bool(path) == bool(uploads.names()):
        raise ValueError("Give either uploaded files or a path." if is_host else "Upload some files first.")
    chosen = {role: settings.get(name) or "auto" for role, name in _COLUMNS.items()}
    columns = {role: "" if name == _NO_COLUMN else name for role, name in chosen.items() if name != "auto"}
    encoding = settings.get("encoding")
    reading = {"columns": columns, "encoding": encoding if encoding in _ENCODINGS else None}
    if path:
        yield Path(path).expanduser(), reading
    else:
        with uploads.used() as folder:
            yield Uploads(folder), reading


def _typed_path(settings: Settings, name: str) -> str:
    return settings.values.get(name, "").strip().strip("\"'")  # a copied path may come in quotes


def sync(settings: Settings, target: Target, collection: Collection) -> None:
    """Draw the sources, the form for one that has moved, and the buttons that follow them."""
    sources = collection.history.sources
    if not sources:
        st.info(
            "This collection remembers no folder or table: it came from uploads, a zip or vectors, or from "
            "an earlier crossbits. Name its folder or table once under Add, and it will follow that."
        )
        return
    near_the_question = st.container()  # which is at the top of the page
    st.caption(
        "Adds what is new, encodes again what was edited, follows what was moved or renamed, and drops "
        "what was deleted. Your files are only read. A source that is not there loses none of its items."
    )
    if not collection.encoder.is_fetched():
        st.caption(f"Anything new first needs a download of {collection.encoder.download_size}.")
    first_absent = _show_sources(collection)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if len(sources) > 1:
            titles = {number: valid_unicode(source.title) for number, source in enumerate(sources)}
            settings.select("A source that has moved", "source", titles, first_absent)
        settings.text("Its new place" if len(sources) > 1 else "Its new place, if it has moved", "moved_to")
    settings.toggle("Read unchanged files too", "reread", False)

    def run(progress: Progress, *, dry_run: bool = False, agreed: str | None = None) -> Outcome:
        new_place = _typed_path(settings, "moved_to")
        source = sources[int(settings.values.get("source", first_absent)) if len(sources) > 1 else 0]
        moved = {source.path: new_place} if new_place else None
        reread = settings.get("reread") == "on"
        confirm = partial(_confirm, agreed, len(collection))
        with in_turn(progress):
            target.check_unchanged()
            report = copy(collection).sync(
                dry_run=dry_run, moved=moved, reread=reread, confirm=confirm, progress=progress
            )
        if dry_run:
            return Outcome(f"A dry run on {target.name}, so nothing was changed: {report}.", report)
        return Outcome(f"Synced {target.name}: {report}.", report, cleared(*SYNC_SETTINGS))

    title = f"Syncing {target.name}"
    if agreed := settings.get("removing"):
        with near_the_question:
            job_button(settings, "Remove them and sync", title, partial(run, agreed=agreed), (target, agreed))
    with st.container(horizontal=True):
        job_button(settings, "Sync", title, run, target, type="secondary" if agreed else "primary")
        dry_run = partial(run, dry_run=True)
        job_button(settings, "Dry run", f"A dry run on {target.name}", dry_run, target, type="secondary")


def _show_sources(collection: Collection) -> int:
    """Draw the sources, the absent ones first. Return the number of the first of those, or 0."""
    sources = collection.history.sources
    absent_first = sorted(sources, key=lambda source: source.is_there)
    rows = []
    for source in absent_first:
        if source.is_there:
            state = "not followed: it came with your own vectors" if source.with_vectors else "there"
        else:
            state = "not there" if source.has_full_path else "a download names no place: give it below"
        rows.append((source.title, "folder" if source.is_folder else "file", state))
    with scroll_box(len(rows)):
        show_table(("Source", "Kind", "State"), rows)
    return sources.index(absent_first[0])


def _confirm(agreed: str | None, n_items: int, items: list[Item]) -> bool:
    """Ask before a sync loses many items. Agreeing to lose some agrees to no others."""
    these = digest([(item.id, item.text) for item in items])
    if these == agreed:
        return True
    names = first_few(
        list(dict.fromkeys(item.image or excerpt(item.text, 40) for item in items)), _MOST_NAMED
    )
    raise Question(
        f"Nothing was changed yet. This sync would remove {len(items):,} of the {n_items:,} items, "
        f"or their captions, which are no longer in their sources: {', '.join(names)}. "
        "If that is right, choose “Remove them and sync”.",
        {"removing": these},
    )
