"""Pure functions of a Run."""

from tileviz.analysis.activity import STATES, State, breakdown, over_time, pauses, traced
from tileviz.analysis.diagnosis import diagnose, hang_of
from tileviz.analysis.pools import occupancy
from tileviz.analysis.waiting import Hop, WaitChain

__all__ = [
    "STATES",
    "Hop",
    "State",
    "WaitChain",
    "breakdown",
    "diagnose",
    "hang_of",
    "occupancy",
    "over_time",
    "pauses",
    "traced",
]
