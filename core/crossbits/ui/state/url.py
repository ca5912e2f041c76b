"""A page's set-up, kept in the URL and across page switches."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import streamlit as st

T = TypeVar("T")
_SHARED = ("collection", "encoder")  # the same on every page
_QUERY = ("q", "picture", "like")  # the same on the pages that ask `with_query`
_MOST_TEXT = 2_000  # so that a URL stays shareable


def spelled(value: object) -> str:
    """Return a value as the URL holds it."""
    if isinstance(value, bool):
        return "on" if value else "off"
    return "auto" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


class Settings:
    """Draws widgets whose values live in the URL. A value that is not on offer gives the default."""

    def __init__(self, page: str, *, with_query: bool = False) -> None:
        state, url = st.session_state, st.query_params.to_dict()
        self._page = page
        # For messages from the sidebar's code: on a phone the sidebar is hidden.
        self.notices = st.container()
        self._own: dict[str, str] = state.setdefault(f"settings:{page}", {})
        self._shared: dict[str, str] = state.setdefault("settings:shared", {})
        self._query: dict[str, str] = state.setdefault("settings:query", {}) if with_query else self._own
        arrived = state.get("settings:page") != page
        # A rerun from a widget may carry a URL that lags behind; only a link or the Back button sets one.
        if not state.pop("settings:changed", False) and (
            url if arrived else url != state.get("settings:url")
        ):
            self._own.clear()
            self._query.clear()
            for name, value in url.items():
                self._home(name)[name] = value[:_MOST_TEXT]
        state["settings:page"] = page
        self._write_url()

    def get(self, name: str) -> str | None:
        """Return a setting as the URL spells it, if it is set."""
        return self._home(name).get(name)

    def number(self, name: str, below: int) -> int | None:
        """Return a setting that is a whole number from 0 up to `below`, if it is one."""
        value = self.get(name) or ""
        return int(value) if value.isdecimal() and int(value) < below else None

    def set(self, **values: object) -> None:
        """Change settings from a widget's callback; None removes one."""
        st.session_state["settings:changed"] = True
        for name, value in values.items():
            self._home(name).pop(name, None)
            if value is not None:
                self._home(name)[name] = spelled(value)

    def clear(self, keep: Sequence[str] = ()) -> None:
        """Remove this page's settings, from a widget's callback."""
        self.set(**dict.fromkeys(self._own.keys() - set(keep)))

    def slider(self, label: str, name: str, options: Sequence[T], default: T, **more: Any) -> T:
        """Draw a slider over `options`."""
        if len(options) == 1:
            return options[0]
        more.setdefault("format_func", spelled)
        return self._pick(st.select_slider, label, name, options, default, more)

    def select(self, label: str, name: str, options: Sequence[T], default: T, **more: Any) -> T:
        """Draw a drop-down list, which shows its options as plain text."""
        return self._pick(st.selectbox, label, name, options, default, more)

    def segments(self, label: str, name: str, options: Sequence[T], default: T, **more: Any) -> T:
        """Draw a row of buttons. Their labels are Markdown, so they are never a user's text."""
        return self._pick(st.pills, label, name, options, default, {"required": True, **more})

    def toggle(self, label: str, name: str, default: bool, **more: Any) -> bool:
        """Draw a switch."""
        value = {"on": True, "off": False}.get(self.get(name) or "", default)
        st.toggle(label, **self._bind(name, value, spelled, more))
        return value

    def text(self, label: str, name: str, default: str = "", **more: Any) -> str:
        """Draw a text box."""
        value = default if (given := self.get(name)) is None else given
        st.text_input(label, max_chars=_MOST_TEXT, **self._bind(name, value, str, more))
        return value.strip()

    def several(
        self, label: str, name: str, options: Sequence[T], default: Sequence[T] = (), **more: Any
    ) -> list[T]:
        """Draw a list from which several options are chosen."""
        given = self.get(name)
        offered = {spelled(option): option for option in options}
        value = (
            list(default)
            if given is None
            else [offered[v] for v in dict.fromkeys(given.split("|")) if v in offered]
        )
        st.multiselect(
            label, options, **self._bind(name, value, lambda chosen: "|".join(map(spelled, chosen)), more)
        )
        return value

    def _pick(
        self,
        widget: Callable[..., Any],
        label: str,
        name: str,
        options: Sequence[T],
        default: T,
        more: dict[str, Any],
    ) -> T:
        value = next((option for option in options if spelled(option) == self.get(name)), default)
        # Widgets are given the spellings, since they take None to mean that nothing is chosen.
        shown = more.pop("format_func", spelled)
        labels = {spelled(option): shown(option) for option in options}
        widget(label, list(labels), format_func=labels.get, **self._bind(name, spelled(value), str, more))
        return value

    def _bind(
        self, name: str, value: object, spell: Callable[[Any], str], more: Mapping[str, Any]
    ) -> dict[str, Any]:
        key, options = f"{self._page}.{name}", dict(more)
        resets = options.pop("resets", ())
        if st.session_state.get(key) != value:
            st.session_state[key] = value

        def changed() -> None:
            self.set(**dict.fromkeys(resets), **{name: spell(st.session_state[key])})

        return {"key": key, "on_change": changed, **options}

    def _home(self, name: str) -> dict[str, str]:
        return self._shared if name in _SHARED else self._query if name in _QUERY else self._own

    def _write_url(self) -> None:
        url = st.session_state["settings:url"] = {**self._shared, **self._query, **self._own}
        if url != st.query_params.to_dict():
            st.query_params.from_dict(url)
