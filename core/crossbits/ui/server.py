"""Streamlit's own command, made to start quickly and to ask no outside host for this machine's address."""

import socket
import threading
import time

from crossbits.ui.loading import importing, load_search

with importing():
    from streamlit import net_util, runtime
    from streamlit.components.v2.component_manager import BidiComponentManager
    from streamlit.runtime.pages_manager import PagesManager
    from streamlit.web import cli


def main() -> None:
    """Run `streamlit` with this process's arguments."""
    # Streamlit looks both up to print its addresses, and again for each request from another site.
    # No option turns that off.
    net_util.get_external_ip = lambda: None  # type: ignore[assignment]
    net_util.get_internal_ip = socket.gethostname
    PagesManager.uses_pages_directory = False  # so that even the first visit goes through app.py
    # The app uses no packaged component, and looking for them reads every installed package's metadata.
    BidiComponentManager.discover_and_register_components = lambda *_, **__: None  # type: ignore[method-assign]
    threading.Thread(target=_prepare_the_first_search, daemon=True).start()
    cli.main(prog_name="streamlit")


def _prepare_the_first_search() -> None:
    """Use the time in which the browser loads Streamlit's scripts."""
    while not runtime.exists() or runtime.get_instance().state is runtime.RuntimeState.INITIAL:
        time.sleep(0.02)
    load_search()
    from crossbits.collection import Collection

    Collection.sample().search("horse", rerank=False)


if __name__ == "__main__":
    main()
