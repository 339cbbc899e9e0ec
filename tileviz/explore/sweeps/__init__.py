"""Sweeps over a design's settings."""
