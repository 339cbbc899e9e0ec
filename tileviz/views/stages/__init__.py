"""A kernel, pass by pass."""
