"""Keeps the Studio's work on disk."""
