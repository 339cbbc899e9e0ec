"""A design as a graph."""
