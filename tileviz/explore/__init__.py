"""What runs a design again, to learn more than one run can tell."""

from tileviz.explore.points import Point
from tileviz.explore.provenance import Provenance, first_wrong, provenance
from tileviz.explore.repairing import Repair, repairs
from tileviz.explore.sweeping import Sweep, sweep

__all__ = [
    "Point",
    "Provenance",
    "Repair",
    "Sweep",
    "first_wrong",
    "provenance",
    "repairs",
    "sweep",
]
