"""A chip whose tiles go through compute, sync and exchange together.

Tiles are known here by their numbers, and an array "by tile" has an entry for each on the chip.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tileviz.findings import Finding
from tileviz.ir import Program
from tileviz.ir.nodes import Expr
from tileviz.layout import Array, ArrayType
from tileviz.machine import Machine
from tileviz.sim import Run
from tileviz.targets.ipu.chip import Route
from tileviz.targets.ipu.exchange_program import Row

# What findings, waits and pictures call things that are no part of the design.
TILE_GROUP, SENDERS, EXCHANGE_BUFFERS = "tiles", "senders of lookups", "exchange buffers"
BLOCK_BUFFERS = "block buffers"


class Exchange(NamedTuple):
    """What each tile moves in one exchange. A word that several tiles listen to is sent once."""

    received: Array  # bytes
    sent: Array
    cycles: Array
    moved: tuple[tuple[str, int], ...] = ()  # the bytes received of each parameter


class Totals(NamedTuple):
    """What each tile computes and moves in a whole run."""

    compute: Array  # cycles
    received: Array  # bytes
    sent: Array


@dataclass(frozen=True, eq=False)
class Lookup:
    """One tile takes `count` words from a row of a table, which is chosen at run time."""

    table: int  # the parameter's position
    row: Expr
    start: Expr
    count: int
    holders: Array  # the tile of each row of the table
    receiver: int
    routes: Mapping[int, Route]  # by sender
    rows: Mapping[int, Row]  # by tile, the receiver's last
    latency: int  # cycles from the receiver's multiplexer to its memory


@dataclass(frozen=True, eq=False)
class ComputeSet:
    """One grid, with the exchanges before and after it."""

    statement: int  # its position in the host's Program
    program: Program  # after a lookup, it has one more parameter, which holds the words
    types: tuple[ArrayType, ...]
    cycles: Array  # by tile
    fetch: Exchange  # of what steps read from other tiles
    delivery: Exchange  # of what they write to other tiles, after the next sync
    lookup: Lookup | None


@dataclass(frozen=True, eq=False)
class Supersteps:
    """The compute sets and syncs of a run. Actor `1 + k` of the Machine is tile `tiles[k]`."""

    sites: tuple[tuple[int, int], ...]  # the column and row of each tile on the chip
    tiles: Array  # those in use
    types: tuple[ArrayType, ...]  # of the parameters, with the overhang of a last window
    phases: tuple[ComputeSet | int, ...]  # all that a run does; a number is a Sync's position
    races: tuple[Finding, ...]  # what a run finds, for lack of a sync

    @cached_property
    def rows(self) -> int:
        return 1 + max(row for _, row in self.sites)

    @property
    def sets(self) -> list[ComputeSet]:
        """The compute sets, each as often as it runs."""
        return [each for each in self.phases if isinstance(each, ComputeSet)]

    @cached_property
    def totals(self) -> Totals:
        moves = [move for each in self.sets for move in (each.fetch, each.delivery)]
        nothing = np.zeros(len(self.sites), np.int64)
        return Totals(
            sum((each.cycles for each in self.sets), nothing),
            sum((move.received for move in moves), nothing),
            sum((move.sent for move in moves), nothing),
        )

    @property
    def lookup(self) -> Lookup | None:
        """The run's first dynamic lookup, or None."""
        return next((each.lookup for each in self.sets if each.lookup), None)


@dataclass(frozen=True, kw_only=True, repr=False)
class IpuMachine(Machine):
    """A Machine with what the IPU's own pictures and findings need to know of it."""

    supersteps: Supersteps


def supersteps_of(machine: Machine | None) -> Supersteps | None:
    return machine.supersteps if isinstance(machine, IpuMachine) else None


def selected_senders(run: Run) -> list[int]:
    """Return the tile that each dynamic lookup of a run took its words from, in order."""
    count, *tiles = run.log.buffers.get(SENDERS, np.zeros(1, int)).tolist() if run.log else [0]
    return tiles[:count]
