"""What runs a design again, to learn more than one run can tell."""

from tileviz.explore.mending.repairing import Repair, repairs
from tileviz.explore.speed.comparing import Comparison, compare
from tileviz.explore.speed.depths import Depths, smallest_depths
from tileviz.explore.speed.lines import line_cycles
from tileviz.explore.speed.profiling import Profile, profile
from tileviz.explore.sweeps.points import Point
from tileviz.explore.sweeps.sweeping import Sweep, Unfinished, sweep
from tileviz.explore.values.provenance import Provenance, first_wrong, provenance, wrong_elements

__all__ = [
    "Comparison",
    "Depths",
    "Point",
    "Profile",
    "Provenance",
    "Repair",
    "Sweep",
    "Unfinished",
    "compare",
    "first_wrong",
    "line_cycles",
    "profile",
    "provenance",
    "repairs",
    "smallest_depths",
    "sweep",
    "wrong_elements",
]
