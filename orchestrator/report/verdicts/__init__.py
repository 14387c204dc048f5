"""Renders what a comparison found, as a table, markdown or JSON."""
