"""The simulator: from a Machine to values and a trace."""

from tileviz.sim.engine import Engine
from tileviz.sim.inputs import Inputs, ramp, ramps, required_inputs
from tileviz.sim.ordering import Access, Race
from tileviz.sim.run import NoValues, Run
from tileviz.sim.trace import NEVER, PHASES, HostTransfer, Meeting, Spans, Trace

__all__ = [
    "NEVER",
    "PHASES",
    "Access",
    "Engine",
    "HostTransfer",
    "Inputs",
    "Meeting",
    "NoValues",
    "Race",
    "Run",
    "Spans",
    "Trace",
    "ramp",
    "ramps",
    "required_inputs",
]
