"""Where a value came from, and what a buffer held."""
