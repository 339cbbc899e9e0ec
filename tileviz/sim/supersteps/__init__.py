"""Runs a Machine whose tiles go through supersteps: all tiles at once, a phase at a time."""
