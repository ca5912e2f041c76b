"""A page's settings, which are kept in the URL and nowhere else.

A widget only shows a setting. The URL is written once each time that a visitor uses a control, so each step
in the browser's history is one thing that they did.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from crossbits.ui.shared.messages import excerpt, plain

T = TypeVar("T")
Changes: TypeAlias = Mapping[str, object]  # new values by setting; None removes one
ToChanges: TypeAlias = Callable[[Any], Changes]  # from a widget's new value
Format: TypeAlias = Callable[[Any], str]

_MOST_TEXT = 2_000  # so that a URL stays shareable


def url_text(value: object) -> str:
    """Return a value as the URL holds it."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, float):
        return f"{value:g}"
    return "auto" if value is None else str(value)


def cleared(*names: str) -> dict[str, object]:
    """Return the changes that remove these settings."""
    return dict.fromkeys(names)


class Slider(NamedTuple):
    stops: Sequence[Any]
    place: int  # of the stop that it is at


@dataclass
class _Widget:
    key: str
    options: object
    shown: object
    changes: ToChanges


class Settings:
    """The URL's values in one run of a page, and the controls that change them.

    A control takes a label, the setting's name, and `also`: other changes that come with a change to it.
    Options are titled by `format_func`, or are given as a dict of their titles. Other keywords go to the
    widget. A setting that is not at its default gets a chip: a button that names it and removes it.
    """

    def __init__(self) -> None:
        self.values = st.query_params.to_dict()
        self.notices = st.container()  # above the page's own content, because a phone hides the sidebar
        self.sliders: dict[str, Slider] = {}
        self._as_drawn: dict[str, str] | None = None
        self._chips: dict[str, tuple[str, Changes]] = {}
        self._kept_through: dict[str, Sequence[str]] = {}
        self._is_folded = False  # inside a closed expander
        # Each setting's widget, whichever run drew it last.
        self._widgets: dict[str, _Widget] = st.session_state.setdefault("widgets", {})
        # While this run works, the page still shows earlier runs' controls, which must build on its values.
        st.session_state["settings"] = self

    def get(self, name: str) -> str | None:
        return self.values.get(name)

    def listed(self, name: str) -> list[str]:
        """Return the parts of a setting that holds several."""
        return [part for part in dict.fromkeys(self.values.get(name, "").split("|")) if part]

    def set(self, changes: Changes | None = None) -> None:
        """Write the URL, with what the visitor has just done to the widgets, and then `changes`."""
        if self._as_drawn is None:
            self._as_drawn = dict(self.values)
        self.values = st.session_state["settings"].values
        # Every widget is read, and the browser's URL is not: after two quick changes, the first one's
        # callback may have been cut short, or the browser may not have its URL yet.
        for widget in list(self._widgets.values()):
            value = st.session_state.get(widget.key, widget.shown)
            if value != widget.shown:
                widget.shown = value
                self._change(widget.changes(value))
        self._change(changes or {})
        changed = {name for name, _ in self._as_drawn.items() ^ self.values.items()}
        for name, harmless in self._kept_through.items():
            if changed - {name, *harmless}:
                self.forget(name)
        st.query_params.from_dict(sorted(self.values.items()))  # one spelling, so one step in the history

    def keep_only_through(self, name: str, harmless: Sequence[str]) -> None:
        """Make a change to any setting but the `harmless` ones remove this one."""
        self._kept_through[name] = harmless

    def forget(self, *names: str) -> None:
        """Ignore settings that mean nothing now. They leave the URL with the visitor's next change."""
        self._change(cleared(*names))

    def refuse(self, name: str, message: str, instead: object = None) -> None:
        """Say that a setting cannot be honoured. It leaves the URL with the visitor's next change."""
        self.notices.info(plain(message), icon=":material/info:")
        self._change({name: instead})

    def read(
        self, label: str, name: str, options: Iterable[T], default: T, format_func: Format = url_text
    ) -> T:
        """Return the option that a setting names, and draw no control."""
        wanted = self.values.get(name, url_text(default))
        value = next((option for option in options if url_text(option) == wanted), default)
        if url_text(value) != wanted:
            # The visitor's own change to another setting leads here as often as a bad link does.
            cause = f"“{excerpt(wanted, 60)}” is not on offer with these settings"
            self.refuse(name, f"{label} is now {format_func(default)}, since {cause}.")
        return value

    def slider(self, label: str, name: str, options: Sequence[T], default: T, **more: Any) -> T:
        value, widget = self._choice(label, name, options, default, more)
        if widget:
            self.sliders[name] = Slider(options, options.index(value))
            if len(widget["options"]) > 1:
                st.select_slider(value=url_text(value), **widget)
        return value

    def select(self, label: str, name: str, options: Iterable[T], default: T, **more: Any) -> T:
        """Draw a drop-down list, which shows its options as plain text."""
        value, widget = self._choice(label, name, options, default, more)
        if widget:
            st.selectbox(index=widget["options"].index(url_text(value)), **widget)
        return value

    def segments(self, label: str, name: str, options: Iterable[T], default: T, **more: Any) -> T:
        """Draw a row of buttons. Their labels are Markdown, so they are never a user's text."""
        value, widget = self._choice(label, name, options, default, more)
        if widget:
            st.pills(default=url_text(value), required=True, **widget)
        self.drop_chip(name)
        return value

    def tabs(self, name: str, titles: Mapping[str, str], default: str) -> tuple[str, DeltaGenerator]:
        """Draw tabs, and return the open one's name and container. The others stay empty, to save time."""
        value = self.read("Tab", name, titles, default, titles.__getitem__)
        names = {title: one for one, title in titles.items()}
        binding = self.bind(name, titles[value], lambda title: {name: names[title]}, titles)
        return value, st.tabs(list(names), default=titles[value], **binding)[list(titles).index(value)]

    @contextmanager
    def expander(self, label: str, name: str) -> Iterator[bool]:
        """Yield whether it is open. Closed, its controls are read but not drawn, to spare the browser."""
        is_open = self.read(label, name, (False, True), False)
        with st.expander(label, is_open, **self.bind(name, is_open, lambda opened: {name: opened or None})):
            self._is_folded = not is_open
            try:
                yield is_open
            finally:
                self._is_folded = False

    def caption(self, text: str) -> None:
        if not self._is_folded:
            st.caption(text)

    def toggle(self, label: str, name: str, default: bool, also: Changes | None = None, **more: Any) -> bool:
        value = self.read(label, name, (False, True), default)
        if value != default:
            self.chip(name, plain(f"{label}: {url_text(value)}"), also)
        if not self._is_folded:
            st.toggle(label, value, **self.bind(name, value, _sets(name, also)), **more)
        return value

    def text(self, label: str, name: str, default: str = "", also: Changes | None = None, **more: Any) -> str:
        value = self.values.get(name, default)[:_MOST_TEXT]
        st.text_input(label, value, _MOST_TEXT, **self.bind(name, value, _sets(name, also)), **more)
        if value.strip() != default:
            self.chip(name, plain(f"{label}: {excerpt(value, 60)}"), also)
        return value.strip()

    def several(
        self,
        label: str,
        name: str,
        options: Sequence[T],
        default: Sequence[T],
        format_func: Format = url_text,
    ) -> list[T]:
        """Draw a list from which several options are chosen."""
        offered = {url_text(option): option for option in options}
        wanted = self.listed(name) if name in self.values else [url_text(option) for option in default]
        chosen = [part for part in wanted if part in offered]
        if missing := [part for part in wanted if part not in offered]:
            message = f"{label}: “{excerpt(missing[0], 60)}” is not on offer here, so it is left out."
            self.refuse(name, message, "|".join(chosen))
        titles = {part: format_func(option) for part, option in offered.items()}
        binding = self.bind(name, chosen, lambda parts: {name: "|".join(parts)}, titles)
        st.multiselect(label, list(titles), chosen, titles.__getitem__, **binding)
        values = [offered[part] for part in chosen]
        if values != list(default):
            self.chip(name, plain(f"{label}: {', '.join(map(format_func, values)) or 'none'}"))
        return values

    def tick(self, label: str, name: str, part: str) -> bool:
        """Draw a box that is ticked while the setting lists `part`."""

        def changes(ticked: bool) -> Changes:
            others = [other for other in st.session_state["settings"].listed(name) if other != part]
            return {name: "|".join([*others, part] if ticked else others) or None}

        value = part in self.listed(name)
        st.checkbox(label, value, **self.bind(f"{name}:{part}", value, changes))
        return value

    def button(
        self,
        label: str,
        key: str,
        changes: Changes | None = None,
        action: Callable | None = None,
        **more: Any,
    ) -> None:
        """Draw a button that changes settings, or acts. `key` names what it acts on, as that is drawn now."""
        unused = [action] if action else []

        def clicked() -> None:
            self.set(changes)
            if unused:  # a double click acts once
                unused.pop()()

        st.button(label, key=key, on_click=clicked, **more)

    def bind(self, name: str, shown: object, changes: ToChanges, options: object = ()) -> dict[str, Any]:
        """Return the arguments that make a widget show `shown`, and write `changes(its value)` when used."""
        # The browser keeps a widget's last value. So a widget keeps its key only while it holds what it
        # should, among the same options; otherwise a new one takes its place.
        last = self._widgets.pop(name, None)
        is_right = last and last.options == options and st.session_state.get(last.key, last) == shown
        key = last.key if last and is_right else uuid.uuid4().hex
        self._widgets[name] = _Widget(key, options, shown, changes)
        return {"key": key, "on_change": self.set}

    def chip(self, name: str, markdown: str, also: Changes | None = None) -> None:
        """Give a setting a chip. `also` comes with its removal."""
        self._chips[name] = (markdown, {name: None, **(also or {})})

    def drop_chip(self, name: str) -> None:
        """Leave out the chip of a control that is in plain view."""
        self._chips.pop(name, None)

    def show_chips(self, first: Sequence[str] = ()) -> None:
        """Draw the chips of the controls since the last call."""
        chips = {name: self._chips[name] for name in first if name in self._chips} | self._chips
        self._chips = {}
        key = "chips-query" if first else "chips"
        with st.container(horizontal=True, gap="xsmall", vertical_alignment="center", key=key):
            for name, (markdown, removal) in chips.items():
                self.button(markdown, f"chip-{name}", removal, icon=":material/close:", icon_position="right")

    def _choice(self, label: str, name: str, options: Iterable[T], default: T, more: dict) -> tuple[T, dict]:
        """Return the chosen option, and the arguments of its widget unless that is not to be drawn."""
        title = more.pop("format_func", options.get if isinstance(options, dict) else url_text)
        also = more.pop("also", None)
        value = self.read(label, name, options, default, title)
        if value != default:
            self.chip(name, plain(f"{label}: {title(value)}"), also)
        if self._is_folded:
            return value, {}
        # Widgets are given the spellings, since they take None to mean that nothing is chosen.
        titles = {url_text(option): title(option) for option in options}
        binding = self.bind(name, url_text(value), _sets(name, also), titles)
        return value, {"label": label, "options": list(titles), "format_func": titles.get, **binding, **more}

    def _change(self, changes: Changes) -> None:
        for name, value in changes.items():
            if value is None:
                self.values.pop(name, None)
            else:
                self.values[name] = url_text(value)


def _sets(name: str, also: Changes | None) -> ToChanges:
    return lambda value: {**(also or {}), name: value}
