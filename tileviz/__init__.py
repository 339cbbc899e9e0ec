"""Draw, simulate and profile programs for tile accelerators, without the chip."""

import importlib.util
import sys
from typing import TYPE_CHECKING, Any

from tileviz import examples, kernels, limits
from tileviz.api import passes
from tileviz.compiler import kernel
from tileviz.design import Builder, Design, edits, load, save
from tileviz.design.edits import bind
from tileviz.emit import emit
from tileviz.emit.traces import save_trace
from tileviz.explore import (
    compare,
    first_wrong,
    profile,
    provenance,
    repairs,
    smallest_depths,
    sweep,
)
from tileviz.explore.barriers import barriers, hazard, switch_off
from tileviz.explore.buffers import buffers_at
from tileviz.explore.overlay import calibrate
from tileviz.explore.tune import tune
from tileviz.findings import DesignError, Finding
from tileviz.ir.tracer.control import forever, grid, otherwise, threads, when
from tileviz.ir.tracer.control import steps as range
from tileviz.ir.tracer.copies import copy
from tileviz.ir.tracer.handles import call, constant, finish, launch, sync
from tileviz.ir.tracer.queues import local, pop, push, queue, read_barrier, write_barrier
from tileviz.kernels import model
from tileviz.layout import Pattern
from tileviz.scripting import Device, check, compile, simulate
from tileviz.sim import Run
from tileviz.targets import chip
from tileviz.targets.trace_files import load_trace
from tileviz.values import saved_inputs

if TYPE_CHECKING:
    from tileviz import course, iron, views
    from tileviz.targets.ipu import api as ipu
    from tileviz.widgets.layout_viewer import LayoutViewer
    from tileviz.widgets.pass_stepper import PassStepper
    from tileviz.widgets.phase_viewer import PhaseViewer
    from tileviz.widgets.player import Player
    from tileviz.widgets.report import report
    from tileviz.widgets.sliders import Sliders
    from tileviz.widgets.studio.widget import Studio
    from tileviz.widgets.sweep_viewer import SweepViewer

__all__ = [
    "Builder",
    "Design",
    "DesignError",
    "Device",
    "Finding",
    "LayoutViewer",
    "PassStepper",
    "Pattern",
    "PhaseViewer",
    "Player",
    "Run",
    "Sliders",
    "Studio",
    "SweepViewer",
    "barriers",
    "bind",
    "buffers_at",
    "calibrate",
    "call",
    "check",
    "chip",
    "compare",
    "compile",
    "constant",
    "copy",
    "course",
    "edits",
    "emit",
    "examples",
    "finish",
    "first_wrong",
    "forever",
    "grid",
    "hazard",
    "ipu",
    "iron",
    "kernel",
    "kernels",
    "launch",
    "limits",
    "load",
    "load_trace",
    "local",
    "model",
    "otherwise",
    "passes",
    "pop",
    "profile",
    "provenance",
    "push",
    "queue",
    "range",
    "read_barrier",
    "repairs",
    "report",
    "save",
    "save_trace",
    "saved_inputs",
    "simulate",
    "smallest_depths",
    "sweep",
    "switch_off",
    "sync",
    "threads",
    "tune",
    "views",
    "when",
    "write_barrier",
]

_LAZY_MODULES = {"course": "course", "iron": "iron", "views": "views"}
if importlib.util.find_spec("tileviz.targets.ipu"):
    _LAZY_MODULES["ipu"] = "targets.ipu.api"
else:
    __all__.remove("ipu")
_LAZY_NAMES = {
    "LayoutViewer": "widgets.layout_viewer",
    "PassStepper": "widgets.pass_stepper",
    "PhaseViewer": "widgets.phase_viewer",
    "Player": "widgets.player",
    "Sliders": "widgets.sliders",
    "Studio": "widgets.studio.widget",
    "SweepViewer": "widgets.sweep_viewer",
    "report": "widgets.report",
}


def __getattr__(name: str) -> Any:
    """Load pictures and widgets on first use, because their libraries are slow to import."""
    if name in _LAZY_MODULES:
        return importlib.import_module(f"tileviz.{_LAZY_MODULES[name]}")
    if name in _LAZY_NAMES:
        return getattr(importlib.import_module(f"tileviz.{_LAZY_NAMES[name]}"), name)
    raise AttributeError(f"module 'tileviz' has no attribute {name!r}")


def load_ipython_extension(_shell: object) -> None:
    """`%load_ext tileviz` provides the `aie` modules that IRON programs import."""
    importlib.import_module("tileviz.iron").install()


if "IPython" in sys.modules and sys.modules["IPython"].get_ipython():
    importlib.import_module("tileviz.views.summary").register()
