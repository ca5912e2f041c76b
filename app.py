"""The Streamlit entry point."""

from crossbits.ui.shell import route

route()
