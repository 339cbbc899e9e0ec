"""What runs a design again, to learn more than one run can tell."""

from tileviz.explore.provenance import Provenance, first_wrong, provenance
from tileviz.explore.repairing import Repair, repairs

__all__ = ["Provenance", "Repair", "first_wrong", "provenance", "repairs"]
