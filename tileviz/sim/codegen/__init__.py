"""Turns Programs into Python generators."""
