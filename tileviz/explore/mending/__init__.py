"""Repairs: edits that clear an error, each of them tried."""
