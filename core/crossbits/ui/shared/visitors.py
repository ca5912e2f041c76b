"""Who is looking at the page, and the folder that holds their own files."""

import re
import secrets
import shutil
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import streamlit as st

from crossbits.collection import named

KEPT_HOURS = 24
HOW_LONG = f"until this browser has been away for {KEPT_HOURS} hours, or the app is stopped"
_COOKIE = "crossbits_visitor"
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via")
_ROOT = tempfile.TemporaryDirectory(prefix="crossbits-visitors-")  # deleted when the app stops


@dataclass(frozen=True)
class Visitor:
    """One browser, in any tab and across reloads."""

    folder: Path
    is_host: bool  # whether they sit at the machine that runs the app

    @property
    def collections(self) -> Path:
        """The folder of the collections that they can change."""
        return named.home() if self.is_host else self.folder / "collections"


def current_visitor() -> Visitor:
    return Visitor(Path(_ROOT.name) / _token(), _is_host())


def note_visit() -> None:
    """Give the browser its cookie, keep its files longer, and delete those of visitors who have left."""
    reach = "samesite=none; secure; partitioned" if _is_hosted() else "samesite=lax"
    cookie = f"{_COOKIE}={_token()}; path=/; max-age={30 * 24 * 3600}; {reach}"
    st.html(f"<script>document.cookie = '{cookie}'</script>", unsafe_allow_javascript=True)
    own = current_visitor().folder
    if own.is_dir():
        own.touch()
    for folder in own.parent.glob("*"):
        with suppress(FileNotFoundError):  # another page may be deleting it too
            if folder.stat().st_mtime < time.time() - KEPT_HOURS * 3600:
                shutil.rmtree(folder, ignore_errors=True)


def _token() -> str:
    if "visitor" not in st.session_state:
        given = str(st.context.cookies.get(_COOKIE, ""))
        st.session_state["visitor"] = given if re.fullmatch("[0-9a-f]{32}", given) else secrets.token_hex(16)
    return st.session_state["visitor"]


def _is_hosted() -> bool:
    """Return whether the app is set up for other sites' frames, as by `crossbits app --hosted`."""
    return st.get_option("server.xsrfCookieSameSite").lower() == "none"


def _is_host() -> bool:
    if _is_hosted() or st.get_option("server.address") not in _LOOPBACK:
        return False
    # A proxy brings outside visitors to a server on loopback. It adds a header, or has its own address.
    headers, port = st.context.headers, st.get_option("server.port")
    own = [f"{name}:{port}".removesuffix(":80") for name in ("localhost", "127.0.0.1", "[::1]")]
    host_header = headers.get("Host", own[0])
    if host_header not in own or any(name.lower().startswith(_PROXY_HEADERS) for name in headers):
        return False
    if "Origin" not in headers:  # a program on this machine, since a browser always names its page
        return True
    # Another site could frame the app and steer the host's clicks. Such a frame gets no SameSite=Lax cookie.
    return headers["Origin"].partition("://")[2] == host_header and "_streamlit_xsrf" in st.context.cookies
