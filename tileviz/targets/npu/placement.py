"""Placement: a greedy first guess at a tile for everything, then a search if it does not fit."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from tileviz.design import Design, Fifo
from tileviz.design.edits import find
from tileviz.findings import Finding, error, plural
from tileviz.machine import Channel, Lowering, Machine, Tile
from tileviz.machine.graph_rules import demands
from tileviz.machine.placement import Evaluation, gather, repair
from tileviz.machine.routing import distance
from tileviz.machine.wiring import Placement, Site, could_share, sites_of
from tileviz.targets.npu.allocation import spilled_links
from tileviz.targets.npu.cascades import cascade_tiles, misplaced_cascades
from tileviz.targets.npu.chip import LOCAL_CHANNELS, WORD, NpuArray, kind_of, reaches
from tileviz.targets.npu.resources import account
from tileviz.targets.npu.wiring import shared_home, wire

# The search stops after wiring about this many fifo ends, which takes a second or two.
_EFFORT = 30_000
_STARTS = 5

Problem = tuple[Finding, list[Site]]

_ILLEGAL = 1000


def place(design: Design, array: NpuArray) -> Lowering:
    """Place a design, judging each try by the accounts that the findings come from."""
    choices = {
        site: need.choices(array.tiles_of(need.kind)) for site, need in demands(design).items()
    }

    def movable(sites: Iterable[Site]) -> bool:
        return any(len(choices[site]) > 1 for site in sites)

    def judge(placement: Placement) -> Evaluation[Site, Lowering]:
        machine = wire(design, array, placement)
        ledger = account(design, machine, array)
        overruns = ledger.overruns()
        problems = [
            (o.finding(design), [] if o.is_hopeless else list(o.suspects())) for o in overruns
        ]
        problems += [*_out_of_reach(design, machine), *_channel_clashes(design, machine)]
        problems += [*_link_faults(design, machine, array), *misplaced_cascades(design, placement)]
        # Too many channels also crowd the routes, and saying both would hide the cause.
        crowded = list(_crowded_links(design, machine, array))
        excess = len(problems) + len(crowded) + sum(over.need / over.limit for over in overruns)
        problems = problems or crowded
        if any(over.is_hopeless for over in overruns):
            # No search can make this fit, so it leaves out what one might have mended.
            problems = [(f, []) for f, sites in problems if not movable(sites)]
        suspects = list(dict.fromkeys(site for _, sites in problems for site in sites))
        if overruns and ledger.exclusive_links() > array.chip.width:
            suspects = []
        lowering = Lowering(replace(machine, usage=ledger.usage()), tuple(f for f, _ in problems))
        return Evaluation(excess, suspects, lowering)

    ends = 1 + sum(len(fifo.ends) for fifo in design.fifos)
    shares = any(could_share(design, fifo) for fifo in design.fifos)
    budget = _EFFORT // ends // (_STARTS if shares else 1)
    verdicts = []
    for start in _starts(design, array, choices):
        verdicts.append(verdict := repair(start, choices, judge, budget))
        if not movable(verdict.suspects):
            break
    return min(verdicts, key=lambda verdict: verdict.excess).result


def _starts(
    design: Design, array: NpuArray, choices: dict[Site, list[Tile]]
) -> Iterator[Placement]:
    """Yield the greedy guess, and then others in which more fifos share memory."""
    guess = first_guess(design, array, choices)
    yield guess
    workers: Placement = {worker.name: guess[worker.name] for worker in design.workers}
    shareable = (sites_of(design, fifo) for fifo in design.fifos if could_share(design, fifo))
    pairs = [(producer, consumer) for producer, consumer in shareable]
    for seed in range(1, _STARTS) if pairs else ():
        gathered = gather(workers, choices, pairs, seed)
        yield first_guess(
            design, array, choices | {name: [tile] for name, tile in gathered.items()}
        )


def _out_of_reach(design: Design, machine: Machine) -> Iterator[Problem]:
    tiles = machine.placement
    for buffer in design.buffers:
        users = [worker.name for worker in design.users(buffer.name)]
        for user in users:
            if not reaches(tiles[user], tiles[buffer.name]):
                message = (
                    f"Worker '{user}' on {tiles[user]} cannot reach buffer '{buffer.name}' on "
                    f"{tiles[buffer.name]}. A core sees its own memory and that north, south and "
                    "west of it. Move one of them."
                )
                yield error("structure", message, [user, buffer.name], buffer.source), [*users]
    streamed = {stream.fifo for stream in machine.streams}
    for fifo in design.fifos:
        if None not in fifo.home and fifo.name in streamed:
            message = (
                f"Fifo '{fifo.name}' is to live on {fifo.home}, but its ends cannot share that "
                "memory. It must join two neighbouring cores that both reach it, with no broadcast "
                "or layout."
            )
            yield error("structure", message, [fifo.name], fifo.source), sites_of(design, fifo)
        if fifo.type.nbytes % WORD and fifo.name in streamed and could_share(design, fifo):
            message = (
                f"Fifo '{fifo.name}' moves {plural(fifo.type.nbytes, 'byte')} at a time between "
                f"cores that share no memory, and a DMA moves whole {WORD}-byte words. Resize it, "
                "or put its workers side by side."
            )
            yield error("pattern", message, [fifo.name], fifo.source), sites_of(design, fifo)


def _link_faults(design: Design, machine: Machine, array: NpuArray) -> Iterator[Problem]:
    """Yield the links that share a core with their producer, or cannot reach their buffers."""
    tiles, reaching = machine.placement, array.limits["memory"].channels - LOCAL_CHANNELS
    for link in design.links:
        inputs, outputs = design.inputs(link.name), design.outputs(link.name)
        users = {end.node for fifo, _ in inputs for end in fifo.ends} if link.on_core else ()
        for worker in (each.name for each in design.workers if each.name in users):
            if tiles[worker] == tiles[link.name]:
                message = (
                    f"Worker '{worker}' uses the input of the forward '{link.name}' on its own "
                    f"core {tiles[worker]}, which the compiler refuses. Move one of them."
                )
                nodes = [worker, link.name]
                yield error("structure", message, nodes, link.source), [*nodes]
        local = [fifo.name for fifo, end in (*inputs, *outputs) if (end.channel or -1) >= reaching]
        if local and link.name in spilled_links(design, array, tiles):
            message = (
                f"Some buffers of '{link.name}' are in the memory tile beside it, which only "
                f"channels below {reaching} reach. Unpin the channel of '{local[0]}', or use "
                "smaller objects."
            )
            yield error("channels", message, [link.name, *local], link.source), [link.name]


def _channel_clashes(design: Design, machine: Machine) -> Iterator[Problem]:
    owners: dict[tuple[Tile, bool, int], str] = {}
    for channel in machine.actors:
        if isinstance(channel, Channel):
            name = machine.streams[channel.stream].fifo
            rival = owners.setdefault((channel.tile, channel.sends, channel.number), name)
            if rival != name:
                fifo = find(design, name, Fifo)
                message = (
                    f"Fifos '{rival}' and '{name}' are both pinned to channel {channel.number} of "
                    f"{channel.tile}. Change one."
                )
                yield error("channels", message, [rival, name], fifo.source), sites_of(design, fifo)


def _crowded_links(design: Design, machine: Machine, array: NpuArray) -> Iterator[Problem]:
    load = Counter(hop for stream in machine.streams for hop in stream.hops)
    for (start, stop), count in load.items():
        if count > array.widths[start][stop]:
            names = [stream.fifo for stream in machine.streams if (start, stop) in stream.hops]
            fifos = [find(design, name, Fifo) for name in names]
            message = (
                f"{count} streams must pass from {start} to {stop}, where there is room for "
                f"{array.widths[start][stop]}: {', '.join(names)}. Use fewer fifos, or unpin tiles."
            )
            suspects = [site for fifo in fifos for site in sites_of(design, fifo)]
            finding = error("routing", message, names, fifos[0].source)
            yield finding.over_limit("streams", count, array.widths[start][stop], start), suspects


def first_guess(design: Design, array: NpuArray, choices: dict[Site, list[Tile]]) -> Placement:
    choices = choices | {site: [tile] for site, tile in cascade_tiles(design, choices).items()}
    guess = _Guess(design, array, choices)
    for site, tiles in choices.items():
        if len(tiles) == 1:
            guess.settle(site)
    for name in sorted(guess.workers, key=lambda name: len(choices[name])):
        guess.settle(name)
    # The links with the most channels, and then with the closest peers, have the most to lose.
    links = [link.name for link in design.links]
    for name in sorted(links, key=lambda name: (-guess.channels[name].total(), guess.span(name))):
        guess.settle(name)
    for site in choices:
        guess.settle(site)
    return guess.placement


class _Guess:
    def __init__(self, design: Design, array: NpuArray, choices: dict[Site, list[Tile]]) -> None:
        self.design, self.limits, self.choices = design, array.limits, choices
        self.workers = [worker.name for worker in design.workers]
        self.ends = {fifo.name: sites_of(design, fifo) for fifo in design.fifos}
        self.peers: dict[Site, list[Site]] = {site: [] for site in choices}
        self.channels: dict[Site, Counter[bool]] = {site: Counter() for site in choices}
        for sites in self.ends.values():
            for at, site in enumerate(sites):
                self.peers[site] += sites[:1] if at else sites[1:]
                self.channels[site][at == 0] += 1
        self.placement: Placement = {}
        self.occupied: set[Tile] = set()
        self.load: Counter[tuple[Tile, bool]] = Counter()

    def settle(self, site: Site) -> None:
        if site in self.placement:
            return
        if isinstance(site, str) and site in self.workers:
            tile = min(self.choices[site], key=lambda tile: self._worker_cost(site, tile))
            self.occupied.add(tile)
        else:
            tile = min(self.choices[site], key=lambda tile: self._relay_cost(site, tile))
        self.placement[site] = tile
        self.load.update({(tile, way): count for way, count in self.channels[site].items()})

    def span(self, site: Site) -> int:
        """Return the number of columns that a site's peers lie in."""
        return len({tile[0] for tile in self._placed(self.peers[site])})

    def _placed(self, sites: list[Site]) -> list[Tile]:
        return [self.placement[site] for site in sites if site in self.placement]

    def _worker_cost(self, name: str, tile: Tile) -> float:
        if tile in self.occupied:
            return _ILLEGAL
        cost = 0.0
        for fifo, _ in (*self.design.inputs(name), *self.design.outputs(name)):
            ends = (
                tile if site == name else self.placement.get(site) for site in self.ends[fifo.name]
            )
            tiles = [end for end in ends if end]
            if len(tiles) == 2 and could_share(self.design, fifo):
                cost += 0 if shared_home(fifo, *tiles) else 4 + distance(*tiles)
            else:
                cost += sum(abs(other[0] - tile[0]) for other in tiles) / (4 * len(tiles))
        return cost

    def _relay_cost(self, site: Site, tile: Tile) -> float:
        limit = self.limits[kind_of(tile)].channels
        over = sum(
            max(self.load[tile, way] + n - limit, 0) for way, n in self.channels[site].items()
        )
        peers = self._placed(self.peers[site])
        # AMD's router can give a stream from a core back to itself a port that is in use.
        loops_back = kind_of(tile) == "core" and tile in peers
        return _ILLEGAL * (over + loops_back) + sum(distance(tile, peer) for peer in peers)
