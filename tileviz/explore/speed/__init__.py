"""Profiles: what limits a run, and the edits that help."""
