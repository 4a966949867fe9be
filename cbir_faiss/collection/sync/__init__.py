"""Brings an index up to date with its folders."""
