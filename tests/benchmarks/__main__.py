"""Prints the tables of docs/speed.md: `python -m tests.benchmarks [SECTION [WORD IN A ROW]]`."""

import importlib
import os
import platform
import sys

import numpy as np

SECTIONS = ("peers", "features", "commands", "widgets", "noc", "compiling")

print(f"Python {platform.python_version()}, NumPy {np.__version__}, {os.cpu_count()} cores")
for section in sys.argv[1:2] or SECTIONS:
    importlib.import_module(f"tests.benchmarks.{section}").main(*sys.argv[2:3])
