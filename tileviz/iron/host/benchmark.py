"""Timing a design's calls."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

from tileviz.iron.faults import misuse
from tileviz.iron.host.launch import Result

__all__ = ["BenchmarkResult", "Stats", "print_benchmark", "run_iters"]


class Stats(NamedTuple):
    avg_us: float
    min_us: float
    max_us: float

    @classmethod
    def of(cls, nanoseconds: Sequence[int]) -> Self:
        return cls(*(measure(nanoseconds) / 1e3 for measure in (statistics.fmean, min, max)))

    def __str__(self) -> str:
        return " / ".join(f"{time:.1f}" for time in self)


class BenchmarkResult(NamedTuple):
    e2e: Stats  # how long the simulator took
    npu: Stats | None  # simulated
    lower_bound: bool = False  # some kernel has no cost


def run_iters(
    fn: Callable[..., Any], *args: Any, warmup: int = 0, iters: int = 1, **kwargs: Any
) -> BenchmarkResult:
    """`fn` returns something with an `npu_time`, alone or as the second of a pair."""
    if iters < 1 or warmup < 0:
        raise misuse(f"Cannot time {iters} calls after {warmup} warm-ups.")

    def timed() -> tuple[int, int | None, bool]:
        start, returned = time.perf_counter_ns(), fn(*args, **kwargs)
        elapsed = time.perf_counter_ns() - start
        result = returned[1] if type(returned) is tuple and len(returned) > 1 else returned
        is_bound = isinstance(result, Result) and bool(result.npu_time and result.run.uncosted)
        return elapsed, getattr(result, "npu_time", None), is_bound

    elapsed, reported, bounds = zip(*[timed() for _ in range(warmup + iters)][warmup:], strict=True)
    simulated = [each for each in reported if each is not None]
    npu = Stats.of(simulated) if simulated else None
    return BenchmarkResult(Stats.of(elapsed), npu, any(bounds))


def print_benchmark(result: BenchmarkResult) -> None:
    if result.npu:
        bound = "; a lower bound, as a kernel has no cost" if result.lower_bound else ""
        print(f"NPU time  (avg/min/max us): {result.npu} (simulated{bound})")
    print(f"End-to-end   (avg/min/max us): {result.e2e} (the simulator's own time)")
