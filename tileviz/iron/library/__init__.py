"""IRON's ready-made kernels and algorithms."""
