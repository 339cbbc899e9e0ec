"""A Schedule: every choice that the compiler made for a function, as a design records it."""

from msgspec import Struct

from tileviz.layout import Positive


class _Choice(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class AxisSchedule(_Choice, frozen=True):
    """An axis in tiles, which are dealt to some cores in turn."""

    name: str
    size: Positive
    tile: Positive
    cores: Positive = 1


class GroupSchedule(_Choice, frozen=True):
    """Operations that were fused, and that run as one launch."""

    name: str  # of the tensor that they compute
    operations: tuple[str, ...]
    axes: tuple[AxisSchedule, ...]  # in the order of their loops
    depth: Positive = 2  # copies of each block that an innermost loop moves
    outer_depth: Positive = 2  # copies of the other blocks
    multicast: bool = False
    vectorize: bool = True


class Schedule(_Choice, frozen=True):
    """The groups of a function, in the order in which they run."""

    groups: tuple[GroupSchedule, ...]
