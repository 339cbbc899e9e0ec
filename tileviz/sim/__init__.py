"""The simulator: from a Machine to values and a trace."""

from tileviz.sim.engine import Engine
from tileviz.sim.inputs import Inputs, required_inputs
from tileviz.sim.run import Run
from tileviz.sim.trace import NEVER, Trace

__all__ = ["NEVER", "Engine", "Inputs", "Run", "Trace", "required_inputs"]
