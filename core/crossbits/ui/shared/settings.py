"""A page's settings. Their one home is the URL.

A widget only shows a setting. The URL is written only when a visitor uses a control, once each time, so
each step in the browser's history is one thing that they did.
"""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from crossbits.ui.shared.messages import plain

T = TypeVar("T")
Changes: TypeAlias = Mapping[str, object]
"""New values by setting. None removes one."""

_MOST_TEXT = 2_000  # so that a URL stays shareable


def spelled(value: object) -> str:
    """Return a value as the URL holds it."""
    if isinstance(value, bool):
        return "on" if value else "off"
    return "auto" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def cleared(*names: str) -> dict[str, object]:
    """Return the changes that remove these settings."""
    return dict.fromkeys(names)


class Slider(NamedTuple):
    """A drawn slider's stops, and the place of the one that it is at."""

    stops: Sequence[Any]
    place: int


@dataclass
class _Widget:
    key: str
    options: object
    shown: object
    changes: Callable[[Any], Changes]


class Settings:
    """The URL's values in one run of a page, and the controls that change them.

    A control takes a label, the setting's name, and `also`: other changes that come with a change to it.
    """

    def __init__(self) -> None:
        self.values = st.query_params.to_dict()
        # Above the page's own content, because a phone hides the sidebar.
        self.notices = st.container()
        # While this run works, the page still shows earlier runs' controls, which must build on its values.
        st.session_state["settings"] = self
        self._as_drawn: dict[str, str] | None = None
        self._chips: dict[str, tuple[str, Changes]] = {}
        self._kept_through: dict[str, Sequence[str]] = {}
        self._is_folded = False
        self.sliders: dict[str, Slider] = {}

    def get(self, name: str) -> str | None:
        """Return a setting as the URL spells it, if it is set."""
        return self.values.get(name)

    def listed(self, name: str) -> list[str]:
        """Return the parts of a setting that holds several."""
        return [part for part in dict.fromkeys(self.values.get(name, "").split("|")) if part]

    def set(self, changes: Changes | None = None) -> None:
        """Write the URL, with what the visitor has just done to the widgets, and then `changes`."""
        if self._as_drawn is None:
            self._as_drawn = dict(self.values)
        self.values = _latest().values
        # Every widget is read, and the browser's URL is not: after two quick changes, the first one's
        # callback may have been cut short, or the browser may not have its URL yet.
        for widget in list(_widgets().values()):
            if (held := st.session_state.get(widget.key, widget.shown)) != widget.shown:
                widget.shown = held
                self._change(widget.changes(held))
        self._change(changes or {})
        changed = {name for name, _ in self._as_drawn.items() ^ self.values.items()}
        for name, harmless in self._kept_through.items():
            if changed - {name, *harmless}:
                self._change({name: None})
        st.query_params.from_dict(sorted(self.values.items()))  # one spelling, so one step in the history

    def keep_only_through(self, name: str, harmless: Sequence[str]) -> None:
        """Make a change to any setting but the `harmless` ones remove this one."""
        self._kept_through[name] = harmless

    def forget(self, *names: str) -> None:
        """Pass over settings that mean nothing now. They leave the URL with the visitor's next change."""
        self._change(cleared(*names))

    def refuse(self, name: str, message: str, instead: object = None) -> None:
        """Say that a setting cannot be honoured. It leaves the URL with the visitor's next change."""
        self.notices.info(plain(message), icon=":material/info:")
        self._change({name: instead})

    def read(
        self,
        label: str,
        name: str,
        options: Sequence[T],
        default: T,
        format_func: Callable[[T], str] = spelled,
    ) -> T:
        """Return the option that a setting names, and draw no control."""
        asked = self.values.get(name, spelled(default))
        value = next((option for option in options if spelled(option) == asked), default)
        if spelled(value) != asked:
            # The visitor's own change to another setting leads here as often as a bad link does.
            cause = f"“{asked[:60]}” is not on offer with these settings"
            self.refuse(name, f"{label} is now {format_func(default)}, since {cause}.")
        return value

    def slider(self, label: str, name: str, options: Sequence[T], default: T, **more: Any) -> T:
        """Draw a slider over `options`."""
        value = self._pick(_slider, label, name, options, default, **more)
        if not self._is_folded:
            self.sliders[name] = Slider(options, options.index(value))
        return value

    def select(self, label: str, name: str, options: Sequence[T], default: T, **more: Any) -> T:
        """Draw a drop-down list, which shows its options as plain text."""
        return self._pick(_selectbox, label, name, options, default, **more)

    def segments(self, label: str, name: str, options: Sequence[T], default: T, **more: Any) -> T:
        """Draw a row of buttons. Their labels are Markdown, so they are never a user's text."""
        value = self._pick(_pills, label, name, options, default, **more)
        self.drop_chip(name)
        return value

    def tabs(self, name: str, titles: Mapping[str, str], default: str) -> tuple[str, DeltaGenerator]:
        """Draw tabs, and return the open one's name and place. The others stay empty, to save time."""
        value = self.read("Tab", name, list(titles), default, titles.__getitem__)
        names = {title: one for one, title in titles.items()}
        binding = self.bind(name, titles[value], lambda title: {name: names[title]}, titles)
        return value, st.tabs(list(names), default=titles[value], **binding)[list(titles).index(value)]

    @contextmanager
    def expander(self, label: str, name: str) -> Iterator[bool]:
        """Draw an expander, and yield whether it is open.

        Closed, its controls are read but not drawn, since the browser spends time on each at every change.
        """
        is_open = self.read(label, name, (False, True), False)
        with st.expander(label, is_open, **self.bind(name, is_open, lambda opened: {name: opened or None})):
            self._is_folded = not is_open
            try:
                yield is_open
            finally:
                self._is_folded = False

    def caption(self, text: str) -> None:
        """Draw a line that explains a control."""
        if not self._is_folded:
            st.caption(text)

    def toggle(
        self, label: str, name: str, default: bool, *, also: Changes | None = None, **more: Any
    ) -> bool:
        """Draw a switch."""
        value = self.read(label, name, (False, True), default)
        if value != default:
            self.chip(name, plain(f"{label}: {spelled(value)}"), also)
        if not self._is_folded:
            st.toggle(label, value, **self._bind(name, value, also), **more)
        return value

    def text(
        self, label: str, name: str, default: str = "", *, also: Changes | None = None, **more: Any
    ) -> str:
        """Draw a text box."""
        value = self.values.get(name, default)[:_MOST_TEXT]
        st.text_input(label, value, _MOST_TEXT, **self._bind(name, value, also), **more)
        if value.strip() != default:
            self.chip(name, plain(f"{label}: {value[:60]}"), also)
        return value.strip()

    def several(
        self,
        label: str,
        name: str,
        options: Sequence[T],
        default: Sequence[T] = (),
        format_func: Callable[[T], str] = spelled,
    ) -> list[T]:
        """Draw a list from which several options are chosen."""
        offered = {spelled(option): option for option in options}
        asked = self.listed(name) if name in self.values else [spelled(option) for option in default]
        chosen = [part for part in asked if part in offered]
        if missing := [part for part in asked if part not in offered]:
            message = f"{label}: “{missing[0][:60]}” is not on offer here, so it is left out."
            self.refuse(name, message, "|".join(chosen))
        labels = {part: format_func(option) for part, option in offered.items()}
        binding = self.bind(name, chosen, lambda parts: {name: "|".join(parts)}, labels)
        st.multiselect(label, list(labels), chosen, labels.__getitem__, **binding)
        if (values := [offered[part] for part in chosen]) != list(default):
            self.chip(name, plain(f"{label}: {', '.join(map(format_func, values)) or 'none'}"))
        return values

    def tick(self, label: str, name: str, part: str) -> bool:
        """Draw a box that is ticked while the setting lists `part`."""

        def changes(ticked: bool) -> Changes:
            parts = [other for other in _latest().listed(name) if other != part] + [part] * ticked
            return {name: "|".join(parts) or None}

        value = part in self.listed(name)
        st.checkbox(label, value, **self.bind(f"{name}:{part}", value, changes))
        return value

    def button(
        self,
        label: str,
        key: str,
        changes: Changes | None = None,
        action: Callable[[], object] | None = None,
        **more: Any,
    ) -> None:
        """Draw a button that changes settings, or acts. `key` names what it acts on, as that is drawn now."""
        unused = [action] if action else []

        def clicked() -> None:
            self.set(changes)
            if unused:  # a double click acts once
                unused.pop()()

        st.button(label, key=key, on_click=clicked, **more)

    def bind(
        self, name: str, shown: object, changes: Callable[[Any], Changes], options: object = ()
    ) -> dict[str, Any]:
        """Return the arguments that make a widget show `shown`, and write `changes(its value)` when used."""
        # The browser clings to a widget's last value. So a widget keeps its key only while it holds what it
        # should, among the same options; otherwise a new one takes its place.
        last = _widgets().pop(name, None)
        is_right = last and last.options == options and st.session_state.get(last.key, last) == shown
        key = last.key if last and is_right else uuid.uuid4().hex
        _widgets()[name] = _Widget(key, options, shown, changes)
        return {"key": key, "on_change": self.set}

    def chip(self, name: str, markdown: str, also: Changes | None = None) -> None:
        """List a setting among those that `show_chips` shows. `also` comes with its removal."""
        self._chips[name] = (markdown, {name: None, **(also or {})})

    def drop_chip(self, name: str) -> None:
        """Leave out the chip of a control that is in plain view."""
        self._chips.pop(name, None)

    def show_chips(self, first: Sequence[str] = ()) -> None:
        """Draw each setting since the last call that is not at its default, as a button that removes it."""
        chips, self._chips = self._chips, {}
        names = dict.fromkeys([*(name for name in first if name in chips), *chips])
        with st.container(
            horizontal=True,
            gap="xsmall",
            vertical_alignment="center",
            key="chips-query" if first else "chips",
        ):
            for name in names:
                markdown, removal = chips[name]
                self.button(markdown, f"chip-{name}", removal, icon=":material/close:", icon_position="right")

    def _pick(
        self,
        draw: Callable[..., object],
        label: str,
        name: str,
        options: Sequence[T],
        default: T,
        format_func: Callable[[T], str] = spelled,
        also: Changes | None = None,
        **more: Any,
    ) -> T:
        value = self.read(label, name, options, default, format_func)
        if value != default:
            self.chip(name, plain(f"{label}: {format_func(value)}"), also)
        if self._is_folded:
            return value
        # Widgets are given the spellings, since they take None to mean that nothing is chosen.
        labels = {spelled(option): format_func(option) for option in options}
        binding = self._bind(name, spelled(value), also, labels)
        draw(label, list(labels), spelled(value), format_func=labels.get, **binding, **more)
        return value

    def _bind(self, name: str, shown: object, also: Changes | None, options: object = ()) -> dict[str, Any]:
        return self.bind(name, shown, lambda held: {**(also or {}), name: held}, options)

    def _change(self, changes: Changes) -> None:
        for name, value in changes.items():
            if value is None:
                self.values.pop(name, None)
            else:
                self.values[name] = spelled(value)


def _latest() -> Settings:
    return st.session_state["settings"]


def _widgets() -> dict[str, _Widget]:
    """Return each setting's widget, whichever run drew it last."""
    return st.session_state.setdefault("widgets", {})


def _slider(label: str, options: list[str], value: str, **more: Any) -> None:
    if len(options) > 1:
        st.select_slider(label, options, value, **more)


def _selectbox(label: str, options: list[str], value: str, **more: Any) -> None:
    st.selectbox(label, options, options.index(value), **more)


def _pills(label: str, options: list[str], value: str, **more: Any) -> None:
    st.pills(label, options, default=value, required=True, **more)
