"""Puts a tiled operation on an NPU: its workers, its fifos and links, and the host's sequence."""
