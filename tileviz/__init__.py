"""Draw, simulate and profile programs for tile accelerators, without the chip."""

import importlib
from typing import TYPE_CHECKING, Any

from tileviz import examples, kernels
from tileviz.api import Device, check, simulate
from tileviz.design import Builder, Design, edits, load, save
from tileviz.design.edits import bind
from tileviz.findings import DesignError, Finding
from tileviz.ir.control import forever, otherwise, when
from tileviz.ir.control import steps as range
from tileviz.ir.handles import call, finish
from tileviz.kernels import model
from tileviz.layout import Pattern
from tileviz.sim import Run

if TYPE_CHECKING:
    from tileviz import views
    from tileviz.widgets import Studio

__all__ = [
    "Builder",
    "Design",
    "DesignError",
    "Device",
    "Finding",
    "Pattern",
    "Run",
    "Studio",
    "bind",
    "call",
    "check",
    "edits",
    "examples",
    "finish",
    "forever",
    "kernels",
    "load",
    "model",
    "otherwise",
    "range",
    "save",
    "simulate",
    "views",
    "when",
]


def __getattr__(name: str) -> Any:
    """Pictures and widgets load on first use, because their libraries are slow to import."""
    if name == "views":
        return importlib.import_module("tileviz.views")
    if name == "Studio":
        return importlib.import_module("tileviz.widgets").Studio
    raise AttributeError(f"module 'tileviz' has no attribute {name!r}")
