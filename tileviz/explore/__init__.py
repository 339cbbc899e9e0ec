"""What runs a design again, to learn more than one run can tell."""

from tileviz.explore.depths import Depths, smallest_depths
from tileviz.explore.points import Point
from tileviz.explore.provenance import Provenance, first_wrong, provenance, wrong_elements
from tileviz.explore.repairing import Repair, repairs
from tileviz.explore.sweeping import Sweep, Unfinished, sweep

__all__ = [
    "Depths",
    "Point",
    "Provenance",
    "Repair",
    "Sweep",
    "Unfinished",
    "first_wrong",
    "provenance",
    "repairs",
    "smallest_depths",
    "sweep",
    "wrong_elements",
]
