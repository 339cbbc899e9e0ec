"""The simulator: from a Machine to values and a trace."""

from tileviz.sim.engine import Engine
from tileviz.sim.inputs import Inputs, ramp, ramps, required_inputs
from tileviz.sim.ordering import Access, Race
from tileviz.sim.run import NoValues, Run
from tileviz.sim.trace import NEVER, HostTransfer, Trace

__all__ = [
    "NEVER",
    "Access",
    "Engine",
    "HostTransfer",
    "Inputs",
    "NoValues",
    "Race",
    "Run",
    "Trace",
    "ramp",
    "ramps",
    "required_inputs",
]
