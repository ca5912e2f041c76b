"""The Streamlit entry point."""
