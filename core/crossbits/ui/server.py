"""Streamlit's own command, made to ask no outside host for this machine's address."""

import socket

from streamlit import net_util
from streamlit.web import cli


def main() -> None:
    """Run `streamlit` with this process's arguments."""
    # Streamlit looks both up to print its addresses, and again for each request from another site.
    # No option turns that off.
    net_util.get_external_ip = lambda: None  # type: ignore[assignment]
    net_util.get_internal_ip = socket.gethostname
    cli.main(prog_name="streamlit")


if __name__ == "__main__":
    main()
