"""The Streamlit entry point."""

from crossbits.ui.app import route

route()
