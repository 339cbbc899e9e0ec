"""What runs a design again, to learn more than one run can tell."""

from tileviz.explore.comparing import Comparison, compare
from tileviz.explore.depths import Depths, smallest_depths
from tileviz.explore.lines import line_cycles
from tileviz.explore.points import Point
from tileviz.explore.profiling import Profile, profile
from tileviz.explore.provenance import Provenance, first_wrong, provenance, wrong_elements
from tileviz.explore.repairing import Repair, repairs
from tileviz.explore.sweeping import Sweep, Unfinished, sweep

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
