"""How a URL names an item, so that a link cannot come to mean another one."""

from crossbits.collection import InspectableCollection
from crossbits.ui.state.url import Settings


def item_link(collection: InspectableCollection, item: int) -> str:
    """Return the setting that names an item: its number and its fingerprint."""
    return f"{item}-{collection.fingerprint(item)}"


def linked_item(settings: Settings, name: str, collection: InspectableCollection) -> int | None:
    """Return the item that a setting names, wherever it is now. A bare number is taken at its word."""
    if (asked := settings.get(name)) is None:
        return None
    digits, _, mark = asked.partition("-")
    there = digits.isdecimal() and len(digits) < 12 and int(digits) < len(collection)
    if there and mark in ("", collection.fingerprint(int(digits))):
        return int(digits)
    changed = "The collection has changed since this link was made"
    if (item := collection.by_fingerprint.get(mark)) is not None:
        settings.refuse(name, f"{changed}. Its item is now number {item}.", item_link(collection, item))
    else:
        settings.refuse(
            name, f"{changed}, and its item is gone." if mark else f"There is no item {asked[:20]}."
        )
    return item
