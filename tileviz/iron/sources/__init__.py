"""Finds the C++ source of a kernel's object file, and the flags that it is built with."""
