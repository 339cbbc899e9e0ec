"""Targets on whose every core a reader, a compute worker and a writer run side by side."""

import dataclasses
import functools
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from tileviz.compiler import IndexRule, LoopSchedule, Tiling, outline
from tileviz.compiler.graph.blocking import Blocking
from tileviz.compiler.graph.cost import CostModel
from tileviz.compiler.transforms.stage import buffers, local_buffers
from tileviz.design import Buffer, Design, End, Fifo, Tensor, Worker
from tileviz.design.model import ANYWHERE, WorkerRole
from tileviz.findings import NOWHERE, Finding, error
from tileviz.ir import nodes as n
from tileviz.ir.affine import steps
from tileviz.ir.facts import facts_of
from tileviz.ir.naming import fresh_name
from tileviz.ir.walk import statements
from tileviz.layout import ArrayType
from tileviz.machine import (
    MEMORY,
    WAITING_HOST,
    Actor,
    Binding,
    Bus,
    Interleaving,
    Lowering,
    Machine,
    MachineBuilder,
    Path,
    Pool,
    Processor,
    Tile,
    Usage,
    Work,
)
from tileviz.machine.network import Network
from tileviz.targets.block_costs import CopyingCostModel
from tileviz.targets.block_workers import mapped_blocks
from tileviz.targets.tiled import TiledTarget

WORK_OF_ROLE: dict[WorkerRole, Work] = {"reader": "load", "compute": "compute", "writer": "store"}


class SpmdTarget(TiledTarget):
    """A chip on which every core runs the same reader, compute worker and writer.

    A subclass gives its `cores`, its `memories`, the routes between them and its own rules.
    """

    workers_copy = True
    cores: tuple[Tile, ...]  # in the order in which they are used
    memories: tuple[Bus, ...]  # the banks of the memory that holds the tensors
    interleaving: Interleaving
    widest_element = 8  # bytes

    @abstractmethod
    def copy_routes(self, core: Tile, role: WorkerRole) -> Iterable[Iterable[Bus]]:
        """Return, for each bank, the buses that a worker's copy crosses."""

    @property
    def indexing(self) -> IndexRule:
        return IndexRule(self.interleaving.granule, lambda *types: not self.index_fault(*types))

    def index_fault(self, tensor: ArrayType, indices: set[str]) -> str | None:
        """Return why a copy cannot move rows of a tensor at indices of some types, or None."""
        return None

    def check(self, design: Design) -> Iterator[Finding]:
        """Yield what breaks the chip's own rules, wherever it is placed."""
        parts: tuple[Tensor | Fifo | Buffer, ...] = (
            *design.tensors,
            *design.fifos,
            *design.buffers,
        )
        wide = [part for part in parts if part.type.itemsize > self.widest_element]
        for part in [part for part in wide if isinstance(part, Tensor)] or wide:
            bits = 8 * self.widest_element
            narrower = part.type.dtype.removesuffix(str(8 * part.type.itemsize)) + str(bits)
            message = (
                f"'{part.name}' holds {part.type.dtype}, and a {self.chip.titles['core']} computes "
                f"with {bits} bits at most. Convert it with .astype(np.{narrower})."
            )
            yield error("structure", message, [part.name], part.source)
        for tensor, copy, dtypes in () if wide else _indexed_copies(design):
            if fault := self.index_fault(tensor.type, dtypes):
                message = f"This copies rows of '{tensor.name}' by their indices. {fault}"
                yield error("pattern", message, [tensor.name], copy.source)

    def check_pools(self, design: Design, pools: Sequence[Pool]) -> Iterator[Finding]:
        """Yield what breaks the chip's own rules for the pools of one core."""
        return iter(())

    def memory_of(self, tile: Tile) -> tuple[Tile, int]:
        """Return the first tile of the memory that a tile's pools lie in, and its size in bytes."""
        return tile, self.rule.memory

    @functools.cached_property
    def cost_model(self) -> CostModel:
        return CopyingCostModel(self.chip, self.rule.memory, self.indexing)

    def map_blocks(self, blocking: Blocking, outline: Design) -> Design:
        return mapped_blocks(blocking, outline, self.cores, self.chip.columns)

    def interleaving_of(self, design: Design) -> Interleaving:
        """Return how a design's tensors lie in memory. One that is indexed lies in rows."""
        indexed = (tensor for tensor, *_ in _indexed_copies(design))
        in_rows = (*indexed, *(tensor for tensor in design.tensors if tensor.row_major))
        return self.interleaving._replace(row_major=frozenset(each.name for each in in_rows))

    def spread(self, tiling: Tiling, cores: int | None, depth: int) -> Design:
        count = min(cores or len(self.cores), len(self.cores), tiling.group_count)
        schedule = LoopSchedule.tiled(tiling, count, depth, range(tiling.rank))
        design, grid = outline(schedule, self.chip.name), tiling.grid
        programs = self.programs(schedule)
        taken, workers, ends = set(design.by_name), [], dict[tuple[str, str], End]()
        local = {
            param: Buffer(fresh_name(param, taken), type, source=grid.kernel.source)
            for param, type in local_buffers(tiling).items()
        }
        taken.update(buffer.name for buffer in local.values())
        for role, program in zip(("reader", "compute", "writer"), programs, strict=True):
            if program:
                taken.add(name := fresh_name(role, taken))
                uses = tuple(grid.name(p.name) for p in program.params if p.role == "tensor")
                uses += tuple(local[p.name].name for p in program.params if p.role == "buffer")
                worker = Worker(name, program, uses, source=grid.kernel.source)
                workers.append(replace(worker, role=role))
                ends |= {(p.name, p.role): End(name, at) for at, p in enumerate(program.params)}
        fifos = []
        for box, *ports in buffers(tiling):
            for port in () if box.is_local else filter(None, ports):
                taken.add(name := fresh_name(port, taken))
                source = box.accesses[0].statement.source
                producer, consumer = ends[port, "writer"], ends[port, "reader"]
                fifos.append(Fifo(name, box.type, producer, (consumer,), depth, source=source))
        parts = {"fifos": tuple(fifos), "buffers": tuple(local.values()), "origin": schedule.origin}
        return replace(design, workers=tuple(workers), **parts)

    def lower_graph(self, design: Design) -> Lowering:
        if found := tuple(self._unfit(design)):
            return Lowering(None, found)
        machine, overruns = self.accounted(design, self._machine(design))
        return Lowering(machine, (*self.check(design), *overruns))

    def accounted(self, design: Design, machine: Machine) -> tuple[Machine, tuple[Finding, ...]]:
        """Return a Machine with its use of each memory, and an error for each that overflows."""
        held = defaultdict[tuple[Tile, int], list[Pool]](list)
        for pool in machine.pools:
            held[self.memory_of(pool.tile)].append(pool)
        usage, found = [], list[Finding]()
        users_of = dict[tuple[str, ...], tuple[tuple[str, int], ...]]()
        for (tile, limit), pools in held.items():
            names = tuple(pool.node for pool in pools)
            is_new = machine.streams or names not in users_of  # instances hold the same
            if is_new:
                sizes = Counter[str]()
                for pool in pools:
                    sizes[pool.node] += pool.depth * pool.type.nbytes
                users_of[names] = tuple(sizes.items())
            usage.append(use := Usage(tile, MEMORY, limit, users_of[names]))
            if is_new and self.chip.tiles[tile] == "core":
                found += self.check_pools(design, pools)
            if is_new and use.is_over:
                found.append(self._overflow(design, use, pools))
        return dataclasses.replace(machine, usage=tuple(usage)), tuple(dict.fromkeys(found))

    def _overflow(self, design: Design, use: Usage, pools: Sequence[Pool]) -> Finding:
        title = self.chip.title_of(use.tile)
        where, remedy = f"The {title} at {use.tile}", "Use smaller objects or a smaller depth."
        if all(map(instances, design.workers)) and design.workers:
            where, remedy = f"Each {title}", "Use a smaller tile or depth."
        counts = Counter[tuple[str, int]]()
        for pool in pools:
            counts[pool.node, pool.type.nbytes] += pool.depth
        parts = sorted(counts, key=lambda part: -counts[part] * part[1])
        each = ", ".join(f"{node} {counts[node, size]} × {size:,}" for node, size in parts[:12])
        if parts[12:]:
            each += f" and {len(parts) - 12:,} more"
        message = f"{where} needs {use.need:,} {MEMORY} and has {use.limit:,}: {each}. {remedy}"
        largest = design.by_name[max(pools, key=lambda pool: pool.type.nbytes).node]
        finding = error("memory", message, dict(use.users), largest.source)
        return finding.over_limit(MEMORY, use.need, use.limit, use.tile)

    def _unfit(self, design: Design) -> Iterator[Finding]:
        """Yield why a design is not one that `spread` could have made.

        Its depths and bodies may be edited, and a fifo may give way to a buffer on each core.
        """
        counts = {instances(worker) for worker in design.workers}
        roles = [worker.role for worker in design.workers]
        is_trio = len(counts) == 1 and 0 not in counts and len(set(roles)) == len(roles)
        is_sharded = any(tensor.mapping for tensor in design.tensors)
        extras = design.links or design.barriers or design.sequence or is_sharded
        is_trio = is_trio and all(map(_keeps_to_its_role, design.workers))
        pinned = any(part.tile != ANYWHERE for part in _placed(design))
        if extras or pinned or not (is_trio and all(_is_plain(design, f) for f in design.fifos)):
            message = (
                f"{self.chip.name} runs a reader, a compute worker and a writer on each core, "
                "joined by plain fifos, with no links, pins or host transfers. Each is one "
                "tv.grid over the cores, and only the reader and the writer use tv.copy. Write the "
                f"work as a function or a @tv.kernel and compile it with "
                f"target={self.chip.name!r}."
            )
            source = design.elements[0].source if design.elements else NOWHERE
            yield error("unsupported", message, at=source)
        elif (count := counts.pop()) > len(self.cores):
            message = f"This needs {count:,} cores, and {self.chip.name} has {len(self.cores)}."
            names = [worker.name for worker in design.workers]
            yield error("structure", message, names, design.workers[0].source)

    def _machine(self, design: Design) -> Machine:
        tiles = self.cores[: instances(design.workers[0])]
        buses, paths = _copy_paths(self, len(tiles))
        parts, actors = MachineBuilder(design, self.chip), list[Actor]([WAITING_HOST])
        bound = {w.name: [a.name for a in design.arguments(w) if a] for w in design.workers}
        types = {worker.name: design.parameter_types(worker) for worker in design.workers}
        copying = {worker.name for worker in design.workers if copies(worker)}
        for instance, tile in enumerate(tiles):
            pools = {f.name: parts.add_pool(f.name, tile, f.type, f.depth) for f in design.fifos}
            pools |= {
                b.name: parts.add_buffer(b.name, tile, b.type, b.initial) for b in design.buffers
            }
            for worker in design.workers:
                name = worker.name
                core = Processor(
                    *(f"{name}[{instance}]", name, tile, worker.program, types[name]),
                    tuple(Binding(node, pools.get(node)) for node in bound[name]),
                    work=WORK_OF_ROLE[worker.role],
                    instance=instance,
                    done=parts.add_semaphore(name, "starved"),
                    paths=paths[tile, worker.role] if name in copying else (),
                    source=worker.source,
                )
                actors.append(core)
        return parts.build(
            actors=tuple(actors),
            buses=buses,
            interleaving=self.interleaving_of(design),
            placement={part.name: tiles[0] for part in _placed(design)},
        )


@functools.lru_cache(maxsize=32)
def _copy_paths(
    target: SpmdTarget, cores: int
) -> tuple[tuple[Bus, ...], dict[tuple[Tile, WorkerRole], tuple[Path, ...]]]:
    """Return the buses that a chip's first cores copy over, and each one's path to each bank."""
    network, roles = Network(target.memories), tuple[WorkerRole, ...](("reader", "writer"))
    routes = {
        (tile, role): [network.add_route(route) for route in target.copy_routes(tile, role)]
        for tile in target.cores[:cores]
        for role in roles
    }
    return network.buses, {who: tuple(map(network.path, each)) for who, each in routes.items()}


def copies(worker: Worker) -> bool:
    """Return whether a worker copies from or to a tensor itself."""
    return any(param.role == "tensor" for param in worker.program.params)


def _keeps_to_its_role(worker: Worker) -> bool:
    """Return whether a worker only reads if it is a reader, and only writes if it is a writer."""
    own = {"reader": "read", "writer": "write"}.get(worker.role)
    return not any(
        isinstance(step, n.Multicast) or (isinstance(step, n.Copy) and step.direction != own)
        for step in statements(worker.program.body)
    )


def _indexed_copies(design: Design) -> Iterator[tuple[Tensor, n.Copy, set[str]]]:
    """Yield each indexed copy of a design, between its tensor and the types of its indices."""
    for worker in filter(copies, design.workers):
        for copy in statements(worker.program.body):
            if isinstance(copy, n.Copy) and copy.indexed:
                facts = facts_of(worker.program, design.parameter_types(worker))
                if isinstance(tensor := design.bound(worker)[copy.tensor], Tensor):
                    yield tensor, copy, {facts.type_of(copy.start[a]).dtype for a in copy.indexed}


def _placed(design: Design) -> tuple[Worker | Buffer, ...]:
    return (*design.workers, *design.buffers)


def _is_plain(design: Design, fifo: Fifo) -> bool:
    """Return whether a fifo joins one worker to one other, with no option but a depth."""
    bare = Fifo(fifo.name, fifo.type, depth=fifo.depth, inferred=fifo.inferred)
    ends = [end == End(end.node, end.port) and not design.is_host(end) for end in fifo.ends]
    return replace(fifo, producer=None, consumers=()) == bare and ends == [True, True]


def instances(worker: Worker) -> int:
    """Count the steps of the grid that is a worker's whole body, or return 0 if it is not one."""
    match worker.program.body:
        case (n.For(parallel=True, start=n.Const(0), step=1) as loop,):
            return len((steps(loop) or range(0))[: 2**31])
    return 0
