"""Plotly figures. Each is computed from a model or its scores, and follows the app's theme."""
