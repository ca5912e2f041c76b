"""Bring a collection up to date with the folders and tables that it came from."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from crossbits.collection.change.edit import Editing, check_some_are_left
from crossbits.collection.change.sync_plan import make_plan
from crossbits.collection.ingest import captions
from crossbits.collection.ingest.listing import (
    Listing,
    captioned_names,
    is_unread,
    notes_to_keep,
    notes_without,
    read_again,
)
from crossbits.collection.ingest.pipeline import known_pictures
from crossbits.collection.ingest.selection import ChosenRow, Report
from crossbits.collection.model.history import FileNotes, RememberedSource
from crossbits.collection.model.items import Corpus, Item
from crossbits.features.pictures import decode_picture
from crossbits.sources.opening import EmptySource
from crossbits.utils.messages import Progress, hint_of, hinted

# Losing this many items or captions, or this share of them, takes the caller's consent.
_MANY_ITEMS, _MUCH_OF_THE_ITEMS = 100, 0.2
_CHANGED_SHARE = 0.2  # of the items; past it, the model has seen too few of them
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
    """What every source holds now, and how that differs from the collection."""

    def __init__(self, corpus: Corpus, moved: Mapping[str, Path], reread: bool, progress: Progress) -> None:
        if not corpus.history.sources:
            cause = "This collection came from uploads, a zip or vectors, and remembers no folder or table."
            raise ValueError(hinted(f"{cause} Add one once, and it will follow that.", "crossbits add"))
        self._corpus, self._progress, self._report = corpus, progress, SyncReport()
        self._items, self._known = list(corpus.items), corpus.history.file_notes()
        self._pictures, self._names = captions.by_picture(corpus, self._items), captioned_names(self._items)
        self._sources, self._trusted = list(corpus.history.sources), {} if reread else self._known
        self._listings: dict[int, Listing] = {}
        for old, new in moved.items():
            self._relocate(old, new.expanduser().resolve())
        self._read_the_rest()
        listings = self._listings
        found = captions.match_captions(
            listings, self._pictures, self._keeps_caption, corpus.history.removed()
        )
        for number, listing in listings.items():
            listing.report_to(self._report, found[number])
            if layout := listing.source.reading.layout:
                self._sources[number] = replace(self._sources[number], layout=layout)
        self._report.duplicates = 0
        self._plan = make_plan(corpus, self._items, listings)

    def count(self) -> SyncReport:
        """Return what `store` would. For that, each new picture must show that it can be described."""
        encoder = self._corpus.encoder
        for rows in self._plan.to_describe.values():
            known = known_pictures(self._corpus, rows)
            files = {digest: row.path for (digest, _), row in rows.items() if digest and digest not in known}
            causes = {}
            for done, (digest, path) in enumerate(files.items()):
                self._progress("Trying the new pictures", done, len(files))
                try:
                    encoder.prepare(encoder.framed(decode_picture(str(path))))
                except ValueError as error:
                    causes[digest] = error
            for identity in [identity for identity in rows if identity[0] in causes]:
                self._report.skip(rows.pop(identity), causes[str(identity[0])])
        return self._counted()

    def store(self, editing: Editing, confirm: Callable[[list[Item]], bool] | None) -> SyncReport:
        """Make the changes. A large loss is refused whole, unless `confirm` agrees to it."""
        plan, sources = self._plan, tuple(self._sources)
        dropped, blanked = [self._items[place] for place in plan.dropped], self._blanked()
        n_captions = sum(bool(item.text) for items in self._pictures.values() for item in items)
        is_large = _is_much(len(dropped + blanked), len(self._items)) or _is_much(len(blanked), n_captions)
        if is_large and not (confirm and confirm(dropped + blanked)):
            losses = [f"remove {len(dropped):,}"] * bool(dropped)
            losses += [f"wipe the captions of {len(blanked):,}"] * bool(blanked)
            cause = f"It would {' and '.join(losses)} of {len(self._items):,} items, so nothing was changed."
            if not confirm:
                cause = hinted(f"{cause} If that is meant, confirm it.", "--yes")
            raise ValueError(cause)
        notes = self._notes()
        if plan or sources != self._corpus.history.sources or notes != self._known:
            with editing.change(self._report, self._progress) as change:
                for number, rows in plan.to_describe.items():
                    change.describe(self._listings[number].source, rows)
                change.relist(plan.relisted)
                change.drop(plan.dropped)
                change.decline(plan.declined, plan.declined_places)
                change.history = replace(change.history, sources=sources)
                change.put_notes(notes)
        return self._counted()

    def _relocate(self, old: str, new: Path) -> None:
        """Point to `new` the sources at or below `old`, or else the ones of a zip whose items lie there."""
        if not new.exists():
            raise FileNotFoundError(f"There is nothing at {new}.")
        # Unresolved too, since the old place may be a path of another system.
        olds = (Path(old), Path(old).expanduser().resolve()) if old else ()
        places = {
            number: new / Path(source.path).relative_to(above)
            for number, source in enumerate(self._sources)
            for above in olds
            if source.is_joined and Path(source.path).is_relative_to(above)
        }
        unjoined = {number: new for number, source in enumerate(self._sources) if not source.is_joined}
        if not (places or unjoined):
            titles = ", ".join(source.title for source in self._sources[:_MOST_NAMED])
            raise ValueError(f"No source lies at {old}. They are: {titles}.")
        tried = []
        for number, place in (places or unjoined).items():
            source = self._sources[number]
            # A table's new place may be given as the folder that now holds it.
            path = place / Path(source.path).name if place.is_dir() and not source.is_folder else place
            tried.append(
                (*self._share_found(number, there := replace(source, path=str(path))), number, there)
            )
        n_joined = 0
        for share, listing, number, there in sorted(tried, key=lambda one: -(one[0] or 0)):
            if places and share == 0:  # a sync would replace all its items
                before = self._sources[number].path
                raise ValueError(f"{there.path} holds none of the items from {before}; nothing was changed.")
            if places or (share and there.path not in (source.path for source in self._sources)):
                self._sources[number], n_joined = there, n_joined + 1
                self._listings |= {number: listing} if listing else {}
        if not n_joined:
            raise ValueError(f"{new} holds none of the collection's items; nothing was changed.")

    def _share_found(self, number: int, source: RememberedSource) -> tuple[float | None, Listing | None]:
        """Return how much of what came from a source lies at a new place, if any did, and what is there."""
        own = {digest for digest, items in self._pictures.items() if _any_from(items, number)}
        own |= {item.text for item in self._items if item.picture is None and _any_from([item], number)}
        if not own or source.with_vectors:
            return None, None
        try:
            listing = self._read(number, source)
        except (ValueError, OSError) as error:
            if isinstance(error, EmptySource) or not self._sources[number].is_joined:
                return 0, None
            raise ValueError(
                f"Nothing was changed, since {source.path} cannot be followed: {error}"
            ) from None
        return len(own & {digest or text for digest, text in listing.rows}) / len(own), listing

    def _read(self, number: int, source: RememberedSource) -> Listing:
        names = self._names.get(number, frozenset())
        listing = read_again(source, number, self._trusted.get(number, {}), names, self._progress)
        captions.find_moved_pictures(listing, self._pictures)
        return listing

    def _read_the_rest(self) -> None:
        """List the sources that can be followed, and note why the others cannot."""
        lost: dict[int, object] = {}
        origins = [(origin, item) for item in self._items for origin in item.origins]
        had_pictures = {origin.source for origin, item in origins if item.picture is not None and origin.file}
        for number, source in enumerate(self._sources):
            try:
                listing = self._listings.pop(number, None) or self._read(number, source)
                if number in had_pictures and not any(digest for digest, _ in listing.rows):
                    raise EmptySource
                self._listings[number] = listing
            except EmptySource:
                lost[number] = "it is empty, or all its pictures are missing."
            except (ValueError, OSError) as error:
                lost[number] = error
        folders = {Path(self._sources[n].path) for n in self._listings if self._sources[n].is_folder}
        in_use = {origin.source for origin, _ in origins}
        for number, cause in lost.items():
            path = Path(self._sources[number].path)
            if not os.path.lexists(path) and folders.intersection(path.parents) and path.parent.is_dir():
                self._listings[number] = Listing(number)  # the disk is there, so this was moved or deleted
            elif number in in_use:
                note = f"Nothing from {self._sources[number].title} was changed or deleted: {cause}"
                self._report.notes.append(hinted(note, hint_of(cause)))

    def _keeps_caption(self, item: Item) -> bool:
        """Return whether an item's caption came from no source that can be followed now."""
        own = [origin for origin in item.origins if origin.has_caption]
        return not own or any(is_unread(origin, self._listings) for origin in own)

    def _described(self) -> list[ChosenRow]:
        return [row for rows in self._plan.to_describe.values() for row in rows.values()]

    def _blanked(self) -> list[Item]:
        """Return the items that stay, but lose their captions."""
        ids = {row.id for row in self._described() if not row.text}
        return [item for item in self._items if item.text and item.id in ids]

    def _notes(self) -> dict[int, FileNotes]:
        notes, used, left_out = dict(self._known), defaultdict(list), defaultdict(list)
        for row in (row for listing in self._listings.values() for row in listing.rows.values()):
            for origin in row.origins:
                used[origin.source].append(origin)
        for origin in self._plan.left_out:
            left_out[origin.source].append(origin)
        for number, listing in self._listings.items():
            kept = notes_to_keep(listing.source.memory.notes, used[number])
            notes[number] = notes_without(kept, left_out[number])
        return notes

    def _counted(self) -> SyncReport:
        plan, report, ids = self._plan, self._report, set(self._corpus.ids.tolist())
        described, dropped = self._described(), [self._items[place] for place in plan.dropped]
        report.added, report.removed = sum(row.id not in ids for row in described), len(dropped)
        report.edited, report.moved = len(described) - report.added + plan.n_relabelled, plan.n_moved
        check_some_are_left(n_items := len(ids) + report.added - report.removed)
        named = {
            "These caption files became lone texts because their pictures are gone. If you do not want them, "
            "delete them too and sync again": _orphaned_captions(described, dropped),
            "These pictures have lost their captions": [str(item.image) for item in self._blanked()],
            "Left out, as removed pictures that were saved again (add takes them)": plan.saved_again,
            "Left out, as the captions of pictures that you removed": plan.leftover_captions,
            "Taken as new, as they differ from the removed pictures of these names": plan.different,
        }
        report.notes += (f"{what}: {_some(names)}." for what, names in named.items() if names)
        if plan.n_copies:
            report.notes.append(
                hinted(
                    f"{plan.n_copies:,} item(s) have gained or lost a copy.",
                    "crossbits duplicates lists them",
                )
            )
        n_changed = self._corpus.history.n_changed + len(described) + report.removed
        if n_changed >= _CHANGED_SHARE * n_items:
            note = f"{n_changed:,} item(s) have been added, edited or removed since the model was trained"
            note += f", and there are now {n_items:,}. Retraining would help."
            report.notes.append(hinted(note, "crossbits retrain"))
        report.notes = list(dict.fromkeys(report.notes))
        report.sort_skipped()
        return report


def _is_much(n_lost: int, n_items: int) -> bool:
    return n_lost >= min(_MANY_ITEMS, max(_MUCH_OF_THE_ITEMS * n_items, 2))


def _any_from(items: Iterable[Item], source: int) -> bool:
    return any(origin.source == source for item in items for origin in item.origins)


def _some(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED:,} more" * (
        len(names) > _MOST_NAMED
    )


def _orphaned_captions(described: list[ChosenRow], dropped: list[Item]) -> list[str]:
    """Return the files of the new lone texts that were captions until their pictures went."""
    files = {origin.file or origin.name for item in dropped if item.image for origin in item.origins}
    stems = files | {posixpath.splitext(file)[0] for file in files}
    texts = (row.origins[0].file or "" for row in described if row.text_file)
    return [file for file in texts if posixpath.splitext(file)[0] in stems]
