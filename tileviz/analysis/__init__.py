"""Pure functions of a Run."""

from tileviz.analysis.activity import STATES, State, breakdown, over_time, pauses, traced
from tileviz.analysis.critical import CriticalPath, critical_path
from tileviz.analysis.faults.diagnosis import diagnose, hang_of
from tileviz.analysis.faults.waiting import Hop, WaitChain
from tileviz.analysis.limits import Limit, limit
from tileviz.analysis.pools import occupancy

__all__ = [
    "STATES",
    "CriticalPath",
    "Hop",
    "Limit",
    "State",
    "WaitChain",
    "breakdown",
    "critical_path",
    "diagnose",
    "hang_of",
    "limit",
    "occupancy",
    "over_time",
    "pauses",
    "traced",
]
