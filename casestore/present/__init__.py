"""Explanations as text, tables, plots and HTML."""
