"""crossbits app: start the Streamlit server."""

import os
import subprocess
import sys
from typing import Annotated

from typer import Argument, Option

from crossbits.cli.console import COLLECTION_HELP, open_collection
from crossbits.utils.paths import APP_ROOT

_ADDRESS_HELP = "Where to listen. Beyond loopback, the collections here are read-only."
_HOSTED_HELP = "Serve behind an HTTPS proxy, in a frame too. Everyone is a guest."


def app(
    collection: Annotated[str | None, Argument(help=COLLECTION_HELP, show_default="the sample")] = None,
    port: Annotated[int | None, Option(min=1, max=65535, show_default="8501, or the next free one")] = None,
    address: Annotated[str, Option(help=_ADDRESS_HELP)] = "127.0.0.1",
    browser: Annotated[bool, Option(help="Open a browser.")] = True,
    hosted: Annotated[bool, Option("--hosted", help=_HOSTED_HELP)] = False,
) -> None:
    """Open the app."""
    # Streamlit reads the other settings from .streamlit/config.toml beside the script.
    command = [sys.executable, "-m", "crossbits.ui.server", "run", str(APP_ROOT / "app.py")]
    command.append(f"--server.address={address}")
    if port is not None:
        command.append(f"--server.port={port}")
    if hosted or not browser:
        command.append("--server.headless=true")
    if hosted:  # a frame on another site keeps no other kind of cookie; ui/shared/visitors.py follows suit
        command += ["--server.xsrfCookieSameSite=none", "--server.xsrfCookiePartitioned=true"]
    if collection and (path := open_collection(collection).path):
        command += ["--", str(path)]
    # Each visitor is a thread, and glibc would keep freed arrays in a separate heap for each few of them.
    os.environ.setdefault("MALLOC_ARENA_MAX", "2")
    if os.name == "posix":
        os.execv(sys.executable, command)  # so that a signal reaches the server itself
    sys.exit(subprocess.call(command))
