"""The forms that say where new items come from, and that follow a collection's sources."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from crossbits.collection import Collection, Item, Report
from crossbits.sources.grids import UnclearColumns
from crossbits.sources.opening import Uploads
from crossbits.sources.text_files import WrongEncoding
from crossbits.ui.shared.cards import show_table
from crossbits.ui.shared.collections import Target
from crossbits.ui.shared.job_controls import is_busy, job_button, own_jobs
from crossbits.ui.shared.jobs import Outcome, in_turn
from crossbits.ui.shared.messages import plain, run_script, storable
from crossbits.ui.shared.settings import Settings, cleared
from crossbits.ui.shared.uploads import Waiting, collect, some
from crossbits.ui.shared.visitors import current_visitor
from crossbits.utils.messages import Progress
from crossbits.utils.paths import ASSETS

_ROLES = {"image": "image_column", "text": "text_column", "label": "label_column"}
_CHOICES = ("encoding", *_ROLES.values())  # which hold for one source only
SOURCE_SETTINGS = ("path", *_CHOICES)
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
SYNC_SETTINGS = ("source", "moved_to", "reread", "removing")
_MOST_LISTED, _MOST_NAMED = 20, 100


@contextmanager
def guarded_uploads() -> Iterator[None]:
    """Hold an uploader. While it works, a click in the container "after-uploads" waits for it."""
    with st.container(key="uploads"):
        run_script((ASSETS / "uploads.js").read_text(encoding="utf-8"))
        yield


class SourceForm:
    """Draws itself. Uploads wait in the visitor's folder until a job has used them."""

    def __init__(self, settings: Settings, waiting: Waiting) -> None:
        self._settings, self._visitor, self._waiting = settings, current_visitor(), waiting
        with guarded_uploads():
            self._notes = collect(settings, "Files", waiting, cleared(*_CHOICES), help=_HELP)
        self._show_waiting_files()
        if self._visitor.is_host:
            settings.text("Or a folder, table or zip on this machine", "path", also=cleared(*_CHOICES))
        self._choose_encoding()
        self._choose_columns()

    @contextmanager
    def read(self) -> Iterator[tuple[Path | Uploads, dict[str, Any]]]:
        """Yield the source and how to read it, in a job. If all goes well, its uploads are then deleted."""
        path = (self._settings.get("path") or "").strip().strip("\"'") if self._visitor.is_host else ""
        with self._waiting.lock:  # some may be being saved
            has_uploads = bool(self._waiting.names())
        if bool(path) == has_uploads:
            raise ValueError(
                "Give either uploaded files or a path."
                if self._visitor.is_host
                else "Upload some files first."
            )
        chosen = {role: self._settings.get(name) or "auto" for role, name in _ROLES.items()}
        columns = {
            role: "" if name == _NO_COLUMN else name for role, name in chosen.items() if name != "auto"
        }
        encoding = self._settings.get("encoding")
        options = {"columns": columns, "encoding": encoding if encoding in _ENCODINGS else None}
        if path:
            yield Path(path).expanduser(), options
        else:
            with self._waiting.used() as folder:
                yield Uploads(folder), options

    def with_notes(self, report: Report) -> Report:
        """Return a job's report, which also names the uploads that it did not get."""
        notes, self._notes[:] = list(self._notes), []
        if late := self._waiting.names():
            notes.append(
                f"{len(late):,} upload(s) came too late for this, and wait in its form: {some(late)}"
            )
        return replace(report, notes=[*notes, *report.notes])

    def _show_waiting_files(self) -> None:
        def remove() -> None:
            self._waiting.clear()
            self._notes.clear()

        with st.container(horizontal=True, vertical_alignment="center"):
            if names := self._waiting.names():
                st.markdown(plain(f"{len(names):,} uploaded: {some(names)}"), width="content")
                self._settings.button(
                    "Remove the uploads",
                    f"remove-uploads-{self._waiting.folder.name}",
                    cleared(*_CHOICES),
                    remove,
                    disabled=is_busy(),
                )
            if self._notes:
                st.warning(plain(" ".join(self._notes)), icon=":material/info:")

    def _choose_encoding(self) -> None:
        with st.container(width=300):
            encoding = self._settings.select(
                "The text's encoding", "encoding", list(_ENCODINGS), None, format_func=_ENCODINGS.get
            )
        for error in (job.error for job in own_jobs() if isinstance(job.error, WrongEncoding)):
            st.caption(f"Line {error.number:,} then reads:")
            st.code(error.line.decode(encoding or "utf-8", "replace"), language=None, wrap_lines=True)

    def _choose_columns(self) -> None:
        unclear = [job.error.columns for job in own_jobs() if isinstance(job.error, UnclearColumns)]
        chosen = [
            value for name in _ROLES.values() if (value := self._settings.get(name)) not in (None, "auto")
        ]
        with st.container(horizontal=True):
            for role, name in _ROLES.items() if unclear or chosen else ():
                options = dict.fromkeys([None, *(unclear[0] if unclear else ()), *chosen, _NO_COLUMN])
                self._settings.select(
                    f"The {role} column",
                    name,
                    list(options),
                    None,
                    format_func=lambda column: column or "Guess",
                )


def sync(settings: Settings, target: Target, collection: Collection) -> None:
    """Draw the sources, the form for one that has moved, and the buttons that follow them."""
    sources = collection.history.sources
    places = [source.path for source in sources]
    if not places:
        st.info(
            "This collection remembers no folder or table: it came from uploads, a zip or vectors, or from "
            "an earlier crossbits. Name its folder or table once under Add, and it will follow that."
        )
        return
    answering = st.container()  # near the question, which is at the top of the page
    st.caption(
        "Adds what is new, describes again what was edited, follows what was moved or renamed, and drops "
        "what was deleted. Your files are only read. A source that is not there loses none of its items."
    )
    if not collection.encoder.is_fetched():
        st.caption(f"Anything new first needs a download of {collection.encoder.download_size}.")
    absent = [source.path for source in sources if not source.is_there]
    _show_sources(collection, absent)
    likely = places.index(absent[0]) if absent else 0
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if len(places) > 1:
            settings.select(
                "A source that has moved",
                "source",
                range(len(places)),
                likely,
                format_func=lambda number: storable(sources[number].title),
            )
        settings.text("Its new place" if len(places) > 1 else "Its new place, if it has moved", "moved_to")
    settings.toggle("Read unchanged files too", "reread", False)

    def work(progress: Progress, *, dry_run: bool = False, agreed: str | None = None) -> Outcome:
        new = settings.values.get("moved_to", "").strip().strip("\"'")
        old = places[int(settings.values.get("source", likely)) if len(places) > 1 else 0]

        def confirm(items: list[Item]) -> bool:
            if _token(items) != agreed:
                raise _MustAsk(items)
            return True

        try:
            with in_turn(progress):
                target.check_unchanged()
                report = copy(collection).sync(
                    dry_run=dry_run,
                    moved={old: new} if new else None,
                    reread=settings.get("reread") == "on",
                    confirm=confirm,
                    progress=progress,
                )
        except _MustAsk as asking:
            return _question(asking.args[0], len(collection))
        if dry_run:
            return Outcome(f"A dry run on {target.name}, so nothing was changed: {report}.", report)
        return Outcome(f"Synced {target.name}: {report}.", report, cleared(*SYNC_SETTINGS))

    title = f"Syncing {target.name}"
    if agreed := settings.get("removing"):
        with answering:
            job_button(
                settings, "Remove them and sync", title, partial(work, agreed=agreed), (target, agreed)
            )
    with st.container(horizontal=True):
        job_button(settings, "Sync", title, work, target, primary=not agreed)
        dry_run = partial(work, dry_run=True)
        job_button(settings, "Dry run", f"A dry run on {target.name}", dry_run, target, primary=False)


class _MustAsk(Exception):
    """Holds the many items or captions that a sync would lose, which the visitor has not agreed to."""


def _token(items: list[Item]) -> str:
    """Return what stands for these very items, so that agreeing to lose them agrees to no others."""
    return hashlib.sha256(repr([(item.id, item.text) for item in items]).encode()).hexdigest()[:12]


def _question(items: list[Item], n_items: int) -> Outcome:
    names = list(dict.fromkeys(item.image or item.text[:40] for item in items))
    more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    note = (
        f"Nothing was changed yet. This sync would remove {len(items):,} of the {n_items:,} items, or their "
        f"captions, which are no longer in their sources: {', '.join(names[:_MOST_NAMED])}{more}. "
        "If that is right, choose “Remove them and sync”."
    )
    return Outcome("", Report(notes=[note]), {"removing": _token(items)})


def _show_sources(collection: Collection, absent: list[str]) -> None:
    sources = sorted(collection.history.sources, key=lambda source: source.path not in absent)
    rows = []
    for source in sources[:_MOST_LISTED]:
        state = "not followed: it came with your own vectors" if source.with_vectors else "there"
        kind = "folder" if source.is_folder else "file"
        if source.path in absent:
            state = "not there" if source.is_joined else "a download names no place: give it below"
        rows.append((source.title, kind, state))
    show_table(("Source", "Kind", "State"), rows)
    if len(sources) > _MOST_LISTED:
        st.caption(f"And {len(sources) - _MOST_LISTED:,} more.")
