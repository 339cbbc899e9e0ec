"""Two runs, figure by figure."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tileviz.analysis import traced
from tileviz.analysis.causes import CAUSES
from tileviz.analysis.traffic import dram_bytes
from tileviz.analysis.units import in_bytes, in_seconds
from tileviz.design import Design
from tileviz.explore.points import memory_of, tiles_of
from tileviz.explore.profiling import Profile, profile
from tileviz.findings import refusal
from tileviz.sim import Run


class Figure(NamedTuple):
    """One row of a comparison, in words."""

    name: str
    first: str
    second: str
    change: str = ""


class Comparison(NamedTuple):
    first: Profile
    second: Profile
    names: tuple[str, str]

    @property
    def speedup(self) -> float:
        """How many times faster the second is on the chip. Its clock counts, and no launch does."""
        first, second = (_chip_seconds(each.run) for each in (self.first, self.second))
        return first / second if second else float("inf") if first else 1

    @property
    def verdict(self) -> str:
        first, second = self.names
        if self.speedup == 1:
            return f"{first} and {second} take the same time on the chip."
        faster, slower = (second, first) if self.speedup > 1 else (first, second)
        ratio = max(self.speedup, 1 / self.speedup) if self.speedup else float("inf")
        return (
            f"{faster} is {ratio:,.{2 if ratio > 1.005 else 5}f}× as fast as {slower} on the chip."
        )

    @property
    def figures(self) -> list[Figure]:
        def row(name: str, measure: Callable[[Run], float], words: Callable[..., str]) -> Figure:
            first, second = measure(self.first.run), measure(self.second.run)
            change = f"{second / first - 1:+,.0%}" if first and first != second else ""
            return Figure(name, words(first), words(second), change)

        pair, count = (self.first, self.second), "{:,}".format
        causes = ((cause, [each.path.by_cause[cause] for each in pair]) for cause in CAUSES)
        return [
            row("time with the launch", lambda run: run.seconds, in_seconds),
            row("time on the chip", _chip_seconds, in_seconds),
            row("cycles, and their causes", lambda run: run.cycles, count),
            *(Figure(f"  {cause}", *map(count, both)) for cause, both in causes if any(both)),
            Figure("limit on the chip", *((p.limit.on_chip or p.limit).kind for p in pair)),
            row("tiles", lambda run: tiles_of(traced(run)[0]), count),
            row("memory", lambda run: memory_of(traced(run)[0]), in_bytes),
            row("DRAM traffic", lambda run: sum(dram_bytes(run).values()), in_bytes),
        ]

    def __repr__(self) -> str:
        rows = [Figure("", *self.names), *self.figures]
        wide, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
        table = (
            "  ".join([name.ljust(wide), *map(str.rjust, cells, others)]).rstrip()
            for name, *cells in rows
        )
        pair = zip(self.names, (self.first, self.second), strict=True)
        return "\n".join([self.verdict, *table, *(f"{n}: {p.run.accuracy}" for n, p in pair)])


def compare(
    first: Run | Design, second: Run | Design, names: Sequence[str] | None = None
) -> Comparison:
    """Times, limits and resources side by side. A design is run without data."""
    profiles = profile(first), profile(second)
    if names is None:
        designs = [each.run.design for each in profiles]
        choices = ([d.name for d in designs], [d.target for d in designs], ["A", "B"])
        names = next(pair for pair in choices if pair[0] != pair[1])
    if isinstance(names, str) or len(names) != 2:
        raise refusal("Give two names, as in names=('before', 'after').")
    return Comparison(*profiles, (str(names[0]), str(names[1])))


def _chip_seconds(run: Run) -> float:
    return run.cycles / traced(run)[0].chip.clock_hz
