"""Heatmaps, over time and over the array."""
