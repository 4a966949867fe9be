"""Describing, checking and exporting an index."""
