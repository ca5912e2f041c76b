"""Streamlit's own command, made to start quickly and to ask no outside host for this machine's address."""

import socket
import threading
import time

import psutil

from crossbits.ui.loading import importing, load_search

with importing():
    from streamlit import net_util, runtime
    from streamlit.web import cli

# How the interfaces of containers, virtual machines and VPNs begin. A classroom seldom reaches those.
_VIRTUAL = ("docker", "br-", "bridge", "veth", "virbr", "virtual", "vbox", "vm", "tun", "utun", "tail", "wg")


def main() -> None:
    """Run `streamlit` with this process's arguments."""
    # Streamlit looks both up to print its addresses, and again for each request from another site.
    # No option turns that off.
    net_util.get_external_ip = lambda: None  # type: ignore[assignment]
    net_util.get_internal_ip = network_address
    threading.Thread(target=_prepare_the_first_search, daemon=True).start()
    cli.main(prog_name="streamlit")


def network_address() -> str | None:
    """Return the IPv4 address at which other machines most likely reach this one, if it has any."""
    working = [name for name, status in psutil.net_if_stats().items() if status.isup]
    for name in sorted(working, key=lambda name: (name.lower().startswith(_VIRTUAL), name)):
        for entry in psutil.net_if_addrs().get(name, ()):
            # An interface gives itself 169.254.x.x when no network answers.
            if entry.family == socket.AF_INET and not entry.address.startswith(("127.", "169.254.")):
                return entry.address
    return None


def _prepare_the_first_search() -> None:
    """Use the time in which the browser loads Streamlit's scripts."""
    while not runtime.exists() or runtime.get_instance().state is runtime.RuntimeState.INITIAL:
        time.sleep(0.02)
    load_search()
    from crossbits.collection import Collection

    Collection.sample().search("horse", rerank=False)


if __name__ == "__main__":
    main()
