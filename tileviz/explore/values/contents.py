"""What did this buffer hold at that cycle?"""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from tileviz.analysis import traced
from tileviz.analysis.pool_ends import pool_ends
from tileviz.design import Link
from tileviz.design.links import link_pool
from tileviz.explore.values.snapshots import Snapshots
from tileviz.findings import DesignError, listed, refusal
from tileviz.layout import Array, Shape
from tileviz.machine import Machine, Pool, Tile
from tileviz.sim import Engine, Run, Trace
from tileviz.sim.assembly import Assembly
from tileviz.sim.inputs import required_inputs
from tileviz.sim.witness import Witness, listen

Place = tuple[int, int]  # a position in `pools_in`, and a buffer of that pool
History = Witness | Snapshots

_MOST_BUFFERS = 4096


@dataclass(frozen=True, eq=False)
class Contents:
    """One buffer, or one slice of a link's buffer, from cycle `since` until just before `until`."""

    node: str  # the fifo, link or buffer that it belongs to
    tile: Tile | None  # None for a tensor that lies on many
    buffer: int  # its number in its pool
    offset: int  # of a slice, in elements
    values: Array
    defined: Array
    since: int
    until: int | None  # None if it stays so to the end of the run

    def __repr__(self) -> str:
        marked = np.where(self.defined, self.values.astype(object), "?")
        shown = np.array2string(marked, threshold=64, formatter={"all": str})
        place = f"buffer {self.buffer}" + f", offset {self.offset:,}" * bool(self.offset)
        where = f"{self.node} on {self.tile}, {place}" if self.tile else self.node
        return f"<{where}, since cycle {self.since:,}: {shown}>"


def buffers_at(run: Run, name: str, cycle: int) -> list[Contents]:
    """Runs the design again, and gives each buffer of a fifo, link or buffer as it was at `cycle`.

    A fifo's buffers are those of the pools at its ends, a link's included.
    """
    if not isinstance(run, Run):
        raise refusal(f"This needs a Run, not a {type(run).__name__}. Pass what tv.simulate gives.")
    machine, trace = traced(run)
    if not isinstance(cycle, Integral) or not 0 <= int(cycle) <= trace.end:
        raise refusal(f"The cycle is {cycle!r}. Give a whole number from 0 to {trace.end:,}.")
    pools = _pools_of(machine, name)
    if sum(pools_in(machine)[pool].depth for pool in pools) > _MOST_BUFFERS:
        raise refusal(f"'{name}' has more than {_MOST_BUFFERS:,} buffers.", "limit", [name])
    places = [(pool, slot) for pool in pools for slot in range(pools_in(machine)[pool].depth)]
    return [contents(run, each, int(cycle)) for each in witnessed(run, places, int(cycle))]


def pools_in(machine: Machine) -> Sequence[Pool]:
    """A chip of supersteps has no pools: its tiles hold the tensors themselves."""
    if machine.supersteps:
        return [Pool(tensor.name, (0, 0), tensor.type, 1) for tensor in machine.design.tensors]
    return machine.pools


def witnessed(run: Run, places: Sequence[Place], cycle: int) -> Sequence[History]:
    """From a run of the same design and inputs, which stops once the witnesses have seen enough."""
    machine, trace = traced(run)
    if trace.origin:
        message = "This run went on from an earlier one on its Device, so it cannot be repeated."
        raise refusal(f"{message} Ask of a run that tv.simulate made.", "unsupported")
    if run.tensors is None and not all(t.name in run.inputs for t in required_inputs(run.design)):
        raise refusal("This run has no values. Simulate again without data=False.")
    if machine.supersteps:
        return [Snapshots(run, pool) for pool, _ in places]
    witnesses: list[Witness] = []

    def prepare(assembly: Assembly) -> None:
        witnesses.extend(Witness(assembly, *place, cycle, 1 / len(places)) for place in places)
        listen(assembly, witnesses)

    slices = Engine(machine, prepare=prepare).call(run.inputs)
    try:
        while not (witnesses and all(each.has_seen_enough for each in witnesses)):
            next(slices)
    except StopIteration as end:
        require_same(trace, end.value)
        for witness in witnesses:
            witness.look(trace.end)  # what an actor did just before it failed
    return witnesses


def require_same(trace: Trace, again: Run) -> None:
    if again.trace is None:
        raise DesignError(*again.findings)
    if again.trace.end != trace.end:
        found = "".join(f" {finding.message}" for finding in again.findings[:1])
        raise refusal(f"The design ran differently the second time.{found}", "unsupported")


def contents(run: Run, witness: History, cycle: int) -> Contents:
    machine, trace = traced(run)
    pool, (values, unset) = pools_in(machine)[witness.pool], witness.held_at(cycle)
    shape = _shape_of(machine, witness.pool)
    values, defined = values.reshape(shape), ~unset.reshape(shape)
    times = witness.times
    since = max([witness.since, *(time for time in times if time <= cycle)])
    until = min([witness.until, *(time for time in times if time > cycle)])
    tile = None if machine.supersteps else pool.tile
    span = since, until if until <= trace.end else None
    return Contents(pool.node, tile, witness.slot, pool.offset, values, defined, *span)


def _shape_of(machine: Machine, at: int) -> Shape:
    """A link's slice is flat, but is shown in the shape of the objects that pass through it."""
    design, pool = machine.design, pools_in(machine)[at]
    if isinstance(link := design.by_name.get(pool.node), Link):
        shares = (each for each in link_pool(design, link).shares if each.offset == pool.offset)
        for fifo, _ in (side for each in shares for side in (each.input, each.output) if side):
            if fifo.type.size == pool.type.size:
                return fifo.type.shape
    return pool.type.shape


def _pools_of(machine: Machine, name: str) -> list[int]:
    ends = pool_ends(machine)
    own = [at for at, pool in enumerate(pools_in(machine)) if pool.node == name]
    if found := {*own, *(at for end in ends.get(name, ()) for at in end.pools)}:
        return sorted(found)
    names = list(dict.fromkeys([*(pool.node for pool in pools_in(machine)), *ends]))
    known = f"Those that do are {listed(names)}." if names else "Nothing in this design does."
    raise refusal(f"{name!r} has no buffers on the chip. {known}")
