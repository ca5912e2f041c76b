"""Bring a collection up to date with the folders and tables that it came from."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from posixpath import splitext

from crossbits.collection.change.edit import Editing, check_some_are_left
from crossbits.collection.change.sync_plan import Plan, make_plan
from crossbits.collection.ingest import captions
from crossbits.collection.ingest.file_cache import FileCache, notes_without
from crossbits.collection.ingest.pipeline import files_of, stored_pictures
from crossbits.collection.ingest.selection import ChosenRow, Listing, Report, is_unreadable
from crossbits.collection.model.history import FileNotes, RememberedSource
from crossbits.collection.model.items import Corpus, Item
from crossbits.features.pictures import decode_picture
from crossbits.sources.opening import EmptySource
from crossbits.sources.rows import Source, first_few
from crossbits.utils.grouping import group_by, union
from crossbits.utils.messages import Progress, hint_of, hinted

# Losing this many items or captions, or this share of them, needs the caller's consent.
_LARGE_LOSS, _LARGE_SHARE = 100, 0.2
_RETRAINING_SHARE = 0.2  # once so many of the items have changed, the model has seen too few of them
_MOST_NAMED = 10


@dataclass
class SyncReport(Report):
    """What a sync did, or would do, counted in items."""

    edited: int = 0
    moved: int = 0
    removed: int = 0

    def __str__(self) -> str:
        return f"{self.added:,} added, {self.edited:,} edited, {self.moved:,} moved, {self.removed:,} removed"


class Sync:
    """One sync. `moved` maps sources' old places to new ones, and `reread` ignores the notes on files."""

    def __init__(self, corpus: Corpus, moved: Mapping[str, Path], reread: bool, progress: Progress) -> None:
        if not corpus.history.sources:
            cause = "This collection came from uploads, a zip or vectors, and remembers no folder or table."
            raise ValueError(hinted(f"{cause} Add one once, and it will follow that.", "crossbits add"))
        self._corpus, self._moved, self._reread, self._progress = corpus, moved, reread, progress
        self._items = list(corpus.items)
        self._pictures = captions.items_by_picture(corpus, self._items)
        self._captioned_names = captions.captioned_names(self._pictures)
        self._stored_notes = corpus.history.file_notes()
        self._sources = list(corpus.history.sources)
        self._listings: dict[int, Listing] = {}
        self._report = SyncReport()

    def count(self) -> SyncReport:
        """Return what `store` would. For that, each new picture is tried."""
        plan, encoder = self._plan(), self._corpus.encoder
        files, failures = files_of(plan.new, without=stored_pictures(self._corpus, plan.new)), {}
        for done, (digest, path) in enumerate(files.items()):
            self._progress("Trying the new pictures", done, len(files))
            try:
                encoder.prepare(encoder.trimmed(decode_picture(path)))
            except ValueError as error:
                failures[digest] = str(error)
        plan.new = [row for listing in self._by_source(plan.new) for row in listing.usable_rows(failures)]
        return self._summary(plan)

    def store(self, editing: Editing, confirm: Callable[[list[Item]], bool] | None) -> SyncReport:
        """Make the changes. A large loss is refused whole, unless `confirm` agrees to it."""
        plan = self._plan()
        self._check_loss(plan, confirm)
        sources = tuple(self._sources)
        if plan or sources != self._corpus.history.sources or self._file_notes(plan) != self._stored_notes:
            with editing.change(self._report, self._progress) as change:
                plan.new = [row for listing in self._by_source(plan.new) for row in change.add(listing)]
                change.update(plan.updated)
                change.drop(plan.dropped)
                change.declined |= plan.declined
                change.declined_places |= plan.declined_places
                change.sources = sources
                change.draft.put_notes(self._file_notes(plan))
        return self._summary(plan)

    def _plan(self) -> Plan:
        for old, new in self._moved.items():
            self._relocate(old, new.expanduser().resolve())
        self._list_sources()
        removed = self._corpus.history.removed()
        captions.match_captions(self._listings, self._pictures, self._keeps_caption, removed)
        for number, listing in self._listings.items():
            self._report.skipped += listing.report.skipped
            self._report.notes += listing.report.notes
            if layout := listing.source.reading.layout:
                self._sources[number] = replace(self._sources[number], layout=layout)
        return make_plan(self._corpus, self._items, self._listings)

    def _relocate(self, old: str, new: Path) -> None:
        """Point to `new` the sources at or below `old`, or else those of a zip whose items are there."""
        if not new.exists():
            raise FileNotFoundError(f"There is nothing at {new}.")
        # Unresolved too, since the old place may be a path of another system.
        spellings = (Path(old), Path(old).expanduser().resolve()) if old else ()
        moved = {
            number: new / Path(source.path).relative_to(above)
            for number, source in enumerate(self._sources)
            for above in spellings
            if source.has_full_path and Path(source.path).is_relative_to(above)
        }
        places = moved or {
            number: new for number, source in enumerate(self._sources) if not source.has_full_path
        }
        if not places:
            titles = ", ".join(source.title for source in self._sources[:_MOST_NAMED])
            raise ValueError(f"No source is at {old}. They are: {titles}.")
        shares, sources, listings = {}, {}, {}
        for number, place in places.items():
            source = self._sources[number]
            # A table's new place may be given as the folder that now holds it.
            path = place / Path(source.path).name if place.is_dir() and not source.is_folder else place
            sources[number] = replace(source, path=str(path))
            shares[number], listings[number] = self._share_found(number, sources[number])
            if moved and shares[number] == 0:  # a sync would replace all its items
                raise ValueError(f"{path} holds none of the items from {source.path}; nothing was changed.")
        before = list(self._sources)
        for number in sorted(places, key=lambda number: -(shares[number] or 0)):
            is_free = all(source.path != sources[number].path for source in self._sources)
            if moved or (shares[number] and is_free):
                self._sources[number] = sources[number]
                if listing := listings[number]:
                    self._listings[number] = listing
        if not moved and self._sources == before:
            raise ValueError(f"{new} holds none of the collection's items; nothing was changed.")

    def _share_found(self, number: int, source: RememberedSource) -> tuple[float | None, Listing | None]:
        """Return the share of a source's items that is at its new place, if it has any, and what is there."""

        def came_from_it(item: Item) -> bool:
            return any(origin.source == number for origin in item.origins)

        own = {digest for digest, items in self._pictures.items() if any(map(came_from_it, items))}
        own |= {item.text for item in self._items if item.picture is None and came_from_it(item)}
        if not own or source.with_vectors:
            return None, None
        try:
            listing = self._list(number, source)
        except (ValueError, OSError) as error:
            if isinstance(error, EmptySource) or not self._sources[number].has_full_path:
                return 0, None
            raise ValueError(f"Nothing was changed, as {source.path} cannot be followed: {error}") from None
        return len(own & {digest or text for digest, text in listing.rows}) / len(own), listing

    def _list(self, number: int, source: RememberedSource) -> Listing:
        notes = {} if self._reread else self._stored_notes.get(number, {})
        names = self._captioned_names.get(number, frozenset())
        listing = captions.list_again(source, number, notes, names, self._progress)
        captions.find_moved_pictures(listing, self._pictures)
        return listing

    def _list_sources(self) -> None:
        """List the sources that can be followed, and note why the others cannot."""
        lost: dict[int, object] = {}
        in_use = {origin.source for item in self._items for origin in item.origins}
        pictured = (item for item in self._items if item.picture is not None)
        had_pictures = {origin.source for item in pictured for origin in item.origins if origin.file}
        for number, source in enumerate(self._sources):
            try:
                listing = self._listings.pop(number, None) or self._list(number, source)
                if number in had_pictures and not any(digest for digest, _ in listing.rows):
                    raise EmptySource
                self._listings[number] = listing
            except EmptySource:
                lost[number] = "it is empty, or all its pictures are missing."
            except (ValueError, OSError) as error:
                lost[number] = error
        folders = {Path(self._sources[n].path) for n in self._listings if self._sources[n].is_folder}
        for number, cause in lost.items():
            path = Path(self._sources[number].path)
            if not os.path.lexists(path) and folders.intersection(path.parents) and path.parent.is_dir():
                # The disk is there, so this source was moved or deleted.
                self._listings[number] = Listing(number, Source(), FileCache(path))
            elif number in in_use:
                note = f"Nothing from {self._sources[number].title} was changed or deleted: {cause}"
                self._report.notes.append(hinted(note, hint_of(cause)))

    def _keeps_caption(self, item: Item) -> bool:
        """Return whether an item's caption came from no source that can be followed now."""
        own = [origin for origin in item.origins if origin.has_caption]
        return not own or any(is_unreadable(origin, self._listings) for origin in own)

    def _by_source(self, rows: list[ChosenRow]) -> Iterator[Listing]:
        for number, own in group_by((row.source, row) for row in rows).items():
            keyed = {row.identity: row for row in own}
            yield replace(self._listings[number], rows=keyed, report=self._report)

    def _losing_captions(self, plan: Plan) -> list[Item]:
        ids = {row.id for row in plan.new if not row.text}
        return [item for item in self._items if item.text and item.id in ids]

    def _check_loss(self, plan: Plan, confirm: Callable[[list[Item]], bool] | None) -> None:
        wiped = self._losing_captions(plan)
        lost = [self._items[number] for number in plan.dropped] + wiped
        n_captions = sum(bool(item.text) for items in self._pictures.values() for item in items)
        is_large = _is_large(len(lost), len(self._items)) or _is_large(len(wiped), n_captions)
        if is_large and not (confirm and confirm(lost)):
            counts = {"remove": len(plan.dropped), "wipe the captions of": len(wiped)}
            losses = " and ".join(f"{loss} {count:,}" for loss, count in counts.items() if count)
            cause = f"It would {losses} of {len(self._items):,} items, so nothing was changed."
            raise ValueError(cause if confirm else hinted(f"{cause} If that is meant, confirm it.", "--yes"))

    def _file_notes(self, plan: Plan) -> dict[int, FileNotes]:
        notes = dict(self._stored_notes)
        left_out = group_by((origin.source, origin) for origin in plan.left_out)
        rows = (row for listing in self._listings.values() for row in listing.rows.values())
        used = group_by((origin.source, origin) for row in rows for origin in row.origins)
        for number, listing in self._listings.items():
            kept = listing.cache.notes_to_store(used.get(number, ()))
            notes[number] = notes_without(kept, left_out.get(number, ()))
        return notes

    def _summary(self, plan: Plan) -> SyncReport:
        report, ids = self._report, set(self._corpus.ids.tolist())
        report.added = sum(row.id not in ids for row in plan.new)
        report.edited = len(plan.new) - report.added + plan.updates["edited"]
        report.moved, report.removed = plan.updates["moved"], len(plan.dropped)
        n_items = len(ids) + report.added - report.removed
        check_some_are_left(n_items)
        wiped = [str(item.image) for item in self._losing_captions(plan)]
        named = {
            "These caption files became lone texts because their pictures are gone. If you do not want them, "
            "delete them too and sync again": self._orphaned_captions(plan),
            "These pictures have lost their captions": wiped,
            "Left out, as removed pictures that were saved again (add takes them)": plan.saved_again,
            "Left out, as the captions of pictures that you removed": plan.leftover_captions,
            "Taken as new, as they differ from the removed pictures of these names": plan.different,
        }
        report.notes += (f"{why}: {first_few(union(own), _MOST_NAMED)}." for why, own in named.items() if own)
        if n_copied := plan.updates["copied"]:
            note = f"{n_copied:,} item(s) have gained or lost a copy."
            report.notes.append(hinted(note, "crossbits duplicates lists them"))
        n_changed = self._corpus.history.n_changed + len(plan.new) + report.removed
        if n_changed >= _RETRAINING_SHARE * n_items:
            note = f"{n_changed:,} item(s) have been added, edited or removed since the model was trained"
            note += f", and there are now {n_items:,}. Retraining would help."
            report.notes.append(hinted(note, "crossbits retrain"))
        report.notes = list(union(report.notes))
        report.sort_skipped()
        return report

    def _orphaned_captions(self, plan: Plan) -> list[str]:
        """Return the files of the new lone texts that were captions until their pictures went."""
        dropped = (self._items[number] for number in plan.dropped)
        files = {origin.file or origin.name for item in dropped if item.image for origin in item.origins}
        stems = files | {splitext(file)[0] for file in files}
        texts = (row.origins[0].file or "" for row in plan.new if row.text_file)
        return [file for file in texts if splitext(file)[0] in stems]


def _is_large(n_lost: int, n_items: int) -> bool:
    return n_lost >= min(_LARGE_LOSS, max(_LARGE_SHARE * n_items, 2))
