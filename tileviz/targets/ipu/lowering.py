"""From a design of grids and syncs over mapped tensors to a Machine of supersteps."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress

import numpy as np

from tileviz.compiler import Grid, TracedKernel
from tileviz.compiler.nests import peel
from tileviz.design import Design, Tensor
from tileviz.design.model import TileMap
from tileviz.findings import NOWHERE, DesignError, Finding, error
from tileviz.ir import nodes as n
from tileviz.ir.facts import address
from tileviz.ir.ops import numpy_dtype
from tileviz.ir.scalar import operation_counts
from tileviz.ir.walk import refs
from tileviz.kernels import Kernel
from tileviz.layout import Array, ArrayType
from tileviz.machine import (
    MEMORY,
    Binding,
    Chip,
    Core,
    GroupStep,
    LockStep,
    Lowering,
    Machine,
    MachineBuilder,
    Processor,
    Routine,
    Usage,
)
from tileviz.targets.ipu.block_cycles import block_set_cycles
from tileviz.targets.ipu.boxes import working_bytes
from tileviz.targets.ipu.chip import (
    DATA_PATH_BYTES,
    LOOKUP_BYTES,
    LOOKUP_CYCLES,
    MATRIX_SHARES,
    TILES,
    Capacity,
    float_product,
)
from tileviz.targets.ipu.exchange_program import ARRIVAL, WORD_BYTES, decoded, receiving_cycles
from tileviz.targets.ipu.lookup import edited_rows, lookup_routine, planned_lookup
from tileviz.targets.ipu.passes.compute_sets import FEWER_BLOCKS, has_blocks, occurrences
from tileviz.targets.ipu.passes.dynamic_slice import after_lookup, is_only_copied
from tileviz.targets.ipu.passes.exchange import SetPlan, Superstep, plan_exchanges
from tileviz.targets.ipu.passes.map_blocks import tensor_lives
from tileviz.targets.ipu.passes.synchronise import races
from tileviz.targets.ipu.supersteps import (
    BLOCK_BUFFERS,
    EXCHANGE_BUFFERS,
    SENDERS,
    TILE_GROUP,
    ComputeSet,
    Exchange,
    IpuMachine,
    Lookup,
    Supersteps,
)
from tileviz.targets.ipu.tensor_mapping import (
    RemoteElements,
    elements_on,
    is_temporary,
    mapping_of,
    tiles_of,
)

_MOST_TILE_PHASES = 2**21  # tiles in use, times the syncs and compute sets of a run
_RECEIVING = np.array([receiving_cycles(tile) for tile in range(TILES)])


def lower(design: Design, chip: Chip) -> Lowering:
    try:
        kernel, maps = _mapped_kernel(design, chip)
        phases = plan_exchanges(occurrences(kernel), maps, Capacity.of(chip))
        distinct = {
            id(superstep.grid): superstep
            for superstep in phases
            if isinstance(superstep, Superstep)
        }
        sets = {key: _compute_set(design, chip, each, maps) for key, each in distinct.items()}
    except DesignError as refused:
        return Lowering(None, refused.findings)
    held = {
        name: elements_on(mapping, chip.cores) * type.itemsize
        for (name, type), mapping in zip(kernel.tensors.items(), maps, strict=True)
    }
    grids = [each.grid for each in phases if isinstance(each, Superstep)]
    if grids and has_blocks(kernel):
        held = _at_peaks(design, chip, grids, held)
    else:
        held[EXCHANGE_BUFFERS] = _buffers(chip, sets.values())
    tiles = np.flatnonzero(sum(held.values()))
    if len(tiles) * len(phases) > _MOST_TILE_PHASES:
        message = (
            f"{len(tiles):,} tiles would each pass {len(phases):,} grids and syncs, and a trace "
            f"holds {_MOST_TILE_PHASES:,} in all. "
            + (FEWER_BLOCKS if has_blocks(kernel) else "Use fewer trips, or fewer cores.")
        )
        return Lowering(None, (error("limit", message, at=kernel.source),))
    ordered = tuple(each if isinstance(each, int) else sets[id(each.grid)] for each in phases)
    usage = _usage(chip, [*held.items()], tiles)
    steps = Supersteps(tuple(chip.tiles), tiles, kernel.types, ordered, (*races(phases, maps),))
    lookups = [each.lookup for each in sets.values() if each.lookup]
    found = (*_overruns(design, chip, usage), *edited_rows(design, lookups))
    return Lowering(_machine(design, chip, kernel, steps, usage), found)


def _mapped_kernel(design: Design, chip: Chip) -> tuple[TracedKernel, list[TileMap]]:
    sequence = design.sequence
    arguments = design.arguments(sequence) if sequence else []
    tensors = [each for each in arguments if isinstance(each, Tensor)]
    is_whole = arguments == [*tensors, *design.buffers] and len(arguments) == len(design.elements)
    if not (sequence and is_whole and all(p.role == "buffer" for p in sequence.program.params)):
        message = (
            "ipu runs one program over tensors that are mapped to its tiles, with no workers or "
            "fifos. Write the work as a @tv.kernel and compile it with target='ipu'."
        )
        source = design.elements[0].source if design.elements else NOWHERE
        raise DesignError(error("unsupported", message, at=source))
    maps = list(map(mapping_of, tensors))
    for tensor, mapping in zip(tensors, maps, strict=True):
        if (last := int(tiles_of(mapping).max())) >= chip.cores:
            message = (
                f"'{tensor.name}' is mapped to tile {last:,}, and the last of {chip.name} is "
                f"{chip.cores - 1:,}. Compile its kernel again with target={chip.name!r}."
            )
            raise DesignError(error("structure", message, [tensor.name], tensor.source))
    # The blocks reach past a tensor where a last window overhangs it.
    types = {
        tensor.name: ArrayType(tuple(ends[-1] for ends in mapping.edges), tensor.type.dtype)
        for tensor, mapping in zip(tensors, maps, strict=True)
    }
    scratch = tuple(buffer.type for buffer in design.buffers)
    return TracedKernel(sequence.program, types, {}, sequence.source, scratch), maps


def _compute_set(
    design: Design, chip: Chip, superstep: Superstep, maps: Sequence[TileMap]
) -> ComputeSet:
    position, grid, plan = superstep
    slots, typed, lookup = grid.typed.facts.slots, grid.typed, None
    itemsizes = {name: typed.types[slot].itemsize for name, slot in slots.items()}
    fetch = _exchange(chip, plan.fetched, itemsizes, delivers=False)
    delivery = _exchange(chip, plan.delivered, itemsizes, delivers=True)
    is_blocks = has_blocks(grid.kernel)
    cycles = block_set_cycles(chip, grid) if is_blocks else _compute_cycles(chip, grid, plan)
    if sliced := plan.sliced:
        if is_only_copied(grid, sliced):
            cycles[:] = 0
        lookup = planned_lookup(design, grid, sliced, maps[slots[sliced.table]], plan.first_tile)
        typed, fetch = after_lookup(grid, sliced), _with_lookup(fetch, lookup, sliced.table)
    return ComputeSet(position, *typed, cycles, fetch, delivery, lookup)


def _buffers(chip: Chip, sets: Iterable[ComputeSet]) -> Array:
    """Return each tile's bytes of exchange buffers. One set's copies make way for the next's."""
    copies, plans = np.zeros((2, chip.cores), np.int64)
    for each in sets:
        copies = np.maximum(copies, each.fetch.received + each.delivery.sent)
        plans[list(each.lookup.rows) if each.lookup else []] += LOOKUP_BYTES
    return np.asarray(copies + plans)


def _at_peaks(
    design: Design, chip: Chip, sets: Sequence[Grid], held: Mapping[str, Array]
) -> dict[str, Array]:
    """Return each tile's bytes of each tensor, and of buffers, in the set where it needs most.

    An exchange lands in the blocks' buffers, so it needs none of its own.
    """
    lives = tensor_lives(sets, [tensor.name for tensor in design.tensors if is_temporary(tensor)])
    working = np.array([working_bytes(grid, chip.cores) for grid in sets])
    need = working.copy()
    for name, life in lives.items():
        need[life] += held[name]
    peaks, order = need.argmax(axis=0), np.arange(len(sets))
    live = {name: held[name] * np.isin(peaks, order[life]) for name, life in lives.items()}
    return live | {BLOCK_BUFFERS: working[peaks, np.arange(chip.cores)]}


def _usage(chip: Chip, holdings: Sequence[tuple[str, Array]], tiles: Array) -> tuple[Usage, ...]:
    names, sites, limit = [name for name, _ in holdings], tuple(chip.tiles), chip.core_memory
    by_tile = np.array([sizes[tiles] for _, sizes in holdings]).T.tolist()
    users = (tuple(compress(zip(names, sizes, strict=True), sizes)) for sizes in by_tile)
    return tuple(Usage(sites[tile], MEMORY, limit, next(users)) for tile in tiles.tolist())


def _overruns(design: Design, chip: Chip, usage: Sequence[Usage]) -> Iterator[Finding]:
    if over := [each for each in usage if each.is_over]:
        worst = max(over, key=lambda each: each.need)
        parts = ", ".join(f"{name} {size:,}" for name, size in worst.users)
        others = f" {len(over):,} tiles are over the limit." if len(over) > 1 else ""
        message = (
            f"Tile {[*chip.tiles].index(worst.tile):,} needs {worst.need:,} {MEMORY} and has "
            f"{worst.limit:,}: {parts}.{others} Spread the tensors over more tiles, or map each "
            "near the steps that read it."
        )
        names = [name for name, _ in worst.users if name in design.by_name]
        is_staging = dict(worst.users).get(EXCHANGE_BUFFERS, 0) > worst.limit
        if is_staging:
            message += (
                " This is a limit of tileviz, and not of the chip: it fetches all that a tile's "
                "steps use at once, and the whole of an axis that is indexed by data. Use smaller "
                "steps, or several grids inside a tv.range."
            )
        finding = error(
            "limit" if is_staging else "memory", message, names, design.tensors[0].source
        )
        yield finding.over_limit(MEMORY, worst.need, worst.limit, worst.tile)


def _machine(
    design: Design, chip: Chip, kernel: TracedKernel, steps: Supersteps, usage: tuple[Usage, ...]
) -> Machine:
    parts, tiles, kernels = MachineBuilder(design, chip), steps.tiles, list[Kernel]()
    first = steps.sites[tiles[0]]
    names = (*kernel.tensors, *(buffer.name for buffer in design.buffers))
    tensors = zip(names, kernel.types, strict=True)
    bindings = tuple(
        Binding(name, parts.add_distributed(name, first, type)) for name, type in tensors
    )
    lookups = sum(each.lookup is not None for each in steps.sets)
    log = ArrayType((1 + lookups,), "int64")
    senders = parts.add_distributed(SENDERS, first, log, bytes(log.nbytes)) if lookups else None

    nodes = {p.name: b.node for p, b in zip(kernel.program.params, bindings, strict=True)}

    def exchange(work: ComputeSet, moving: Exchange) -> GroupStep:
        moved = tuple((nodes[param], size) for param, size in moving.moved)
        return GroupStep("exchange", work.statement, moving.cycles[tiles], moved=moved)

    @functools.cache
    def group_steps(work: ComputeSet) -> tuple[GroupStep, GroupStep, GroupStep]:
        routine = Routine(work.program, work.types, bindings)
        if work.lookup and senders is not None:
            routine, fabric = lookup_routine(routine, work.lookup, parts, senders, len(kernels))
            kernels.append(fabric)
        compute = GroupStep("compute", work.statement, work.cycles[tiles], routine)
        return exchange(work, work.fetch), compute, exchange(work, work.delivery)

    lockstep, undelivered = list[GroupStep](), list[GroupStep]()
    for each in steps.phases:
        # Results for other tiles go out after the next sync.
        if isinstance(each, int):
            lockstep += [GroupStep("barrier", each, chip.sync_cycles), *undelivered]
            undelivered = []
        else:
            fetch, compute, delivery = group_steps(each)
            lockstep += [*undelivered, fetch, compute]
            undelivered = [delivery]
    code = kernel.program, kernel.types, bindings
    host = Processor("host", None, None, *code, work="issue", source=kernel.source)
    cores = [Core(f"tile {at}", TILE_GROUP, steps.sites[at], instance=at) for at in tiles.tolist()]
    done = parts.add_semaphore(TILE_GROUP, "starved")
    return parts.build(
        IpuMachine,
        actors=(host, *cores),
        kernels=tuple(kernels),
        lockstep=LockStep(range(1, 1 + len(cores)), (*lockstep, *undelivered), done),
        usage=usage,
        supersteps=steps,
    )


def _compute_cycles(chip: Chip, grid: Grid, plan: SetPlan) -> Array:
    """Return each tile's cycles. One with fewer steps than threads leaves some threads idle."""
    steps = plan.operations / plan.longest.clip(1)  # as those of a product are all alike
    operations, product_cycles = _on_matrix_unit(chip, grid)
    longest = (plan.longest - operations).clip(0)
    others = (plan.operations - steps * operations) / _vector_width(grid)
    cycles = np.ceil(
        np.maximum(others, chip.threads * longest) / chip.lanes + steps * product_cycles
    )
    return np.where(cycles > 0, cycles + chip.costs.task, 0).astype(np.int64)


def _vector_width(grid: Grid) -> int:
    """Return the steps that a tile does at once: several if they map adjacent floats, or 1."""
    facts, (loops, step) = grid.typed.facts, peel(grid.typed.body)
    used = [ref for statement in step for ref in refs(statement)]
    if not (loops and used and all(isinstance(each, n.Let | n.Store) for each in step)):
        return 1
    last, types = n.Var(loops[-1].var), [facts.type_of(ref) for ref in used]
    forms = [address(ref, facts).terms for ref in used]
    is_adjacent = all(
        terms.get(last, 0) in (0, 1) and all(isinstance(term, n.Var) for term in terms)
        for terms in forms
    )
    if not is_adjacent or any(type.shape or type.dtype not in MATRIX_SHARES for type in types):
        return 1
    return DATA_PATH_BYTES // max(numpy_dtype(type.dtype).itemsize for type in types)


def _on_matrix_unit(chip: Chip, grid: Grid) -> tuple[int, float]:
    """Return the operations of a step that the matrix unit takes over, and its cycles for them."""
    facts = grid.typed.facts
    if not (product := float_product(grid.typed.body, facts)):
        return 0, 0
    *_, inner = product.lanes.values()
    each = operation_counts(*grid.typed)[facts.statements.index(product.store)]
    share = min(MATRIX_SHARES[facts.type_of(ref).dtype] for ref in (product.left, product.right))
    return len(inner) * each, len(inner) / (chip.macs * share)


def _exchange(
    chip: Chip,
    moving: Mapping[str, RemoteElements],
    itemsizes: Mapping[str, int],
    *,
    delivers: bool,
) -> Exchange:
    """Return the bytes and cycles of an exchange, in which a tile sends and receives at once.

    A tile is done no sooner than the busiest of the tiles that it takes words from.
    """
    used, held, busiest = np.zeros((3, chip.cores), np.int64)
    for tensor, each in moving.items():
        used += each.used * itemsizes[tensor]
        held += each.held * itemsizes[tensor]
        busiest = np.maximum(busiest, each.busiest * itemsizes[tensor])
    received, sent = (held, used) if delivers else (used, held)
    cycles = -(-np.max([received, sent, busiest], axis=0) // chip.link_bandwidth)
    latency = np.where(received > 0, np.resize(_RECEIVING, chip.cores), ARRIVAL)
    moved = tuple(
        (tensor, int((each.held if delivers else each.used).sum()) * itemsizes[tensor])
        for tensor, each in moving.items()
    )
    return Exchange(received, sent, np.where(cycles > 0, latency + cycles, 0), moved)


def _with_lookup(before: Exchange, lookup: Lookup, table: str) -> Exchange:
    """Add a lookup to an exchange. Every sender sends, though only one is heard."""
    received, sent, cycles = (column.copy() for column in before[:3])
    received[lookup.receiver] += lookup.count * WORD_BYTES
    sent[list(lookup.routes)] += lookup.count * WORD_BYTES
    rows = (decoded(row, receives=tile == lookup.receiver) for tile, row in lookup.rows.items())
    # The rows start together, once the selectors have come.
    start = cycles.max() + LOOKUP_CYCLES
    cycles[list(lookup.rows)] = [start + steps[-1].end for steps in rows]
    return Exchange(received, sent, cycles, (*before.moved, (table, lookup.count * WORD_BYTES)))
