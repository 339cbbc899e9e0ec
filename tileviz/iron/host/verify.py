"""Timing a design's calls, and comparing its results with the expected ones."""

import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from tileviz.iron.errors import Partial, misuse, tell
from tileviz.iron.host.loading import CallResult
from tileviz.layout import Array
from tileviz.scripting import script_context

__all__ = [
    *("BenchmarkResult", "Stats", "print_benchmark", "run_iters", "assert_close_with_benchmark"),
    *("assert_pass", "count_mismatches", "nearly_equal", "Tolerance"),
]

_RTOL = 0.128


class Tolerance(Partial):
    """How far a result may be from the expected one. With neither bound, they must be equal."""

    def __init__(
        self, rtol: float | None = None, atol: float | None = None, note: str = ""
    ) -> None:
        self.rtol, self.atol, self.note = rtol, atol, note

    @staticmethod
    def exact(note: str = "") -> "Tolerance":
        return Tolerance(note=note)

    @staticmethod
    def relative(rtol: float, atol: float | None = None, note: str = "") -> "Tolerance":
        return Tolerance(rtol, atol, note)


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
    """Time calls of `fn`, whose result has an `npu_time`, alone or as the second of a pair."""
    if iters < 1 or warmup < 0:
        raise misuse(f"Cannot time {iters} calls after {warmup} warm-ups.")

    def timed() -> tuple[int, int | None, bool]:
        start, returned = time.perf_counter_ns(), fn(*args, **kwargs)
        elapsed = time.perf_counter_ns() - start
        result = returned[1] if type(returned) is tuple and len(returned) > 1 else returned
        is_bound = isinstance(result, CallResult) and bool(result.npu_time and result.run.uncosted)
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


def nearly_equal(a: Any, b: Any, *, rtol: float = _RTOL, atol: float | None = None) -> Array:
    first, second, limits = np.asarray(a, np.float32), np.asarray(b, np.float32), np.finfo("f4")
    with np.errstate(all="ignore"):
        relative = rtol * np.minimum(abs(first) + abs(second), limits.max)
        allowed = np.maximum(relative, limits.tiny if atol is None else atol)
        return np.asarray((first == second) | (abs(first - second) < allowed))


def count_mismatches(
    actual: Any,
    ref: Any,
    *,
    rtol: float = _RTOL,
    atol: float | None = None,
    stop_at_nonfinite: bool = True,
) -> tuple[int, int]:
    """Count the wrong elements and the compared ones. As in IRON, a NaN or infinity ends it."""
    if np.size(actual) != np.size(ref):
        raise misuse(f"Cannot compare {np.size(actual)} elements with {np.size(ref)}.")
    pairs = np.array([np.ravel(actual), np.ravel(ref)], np.float32)
    if stop_at_nonfinite:
        pairs = pairs[:, np.logical_and.accumulate(np.isfinite(pairs).all(axis=0))]
    return int(np.sum(~nearly_equal(*pairs, rtol=rtol, atol=atol))), pairs.shape[1]


def assert_pass(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    fail_msg: str | None = None,
    print_pass: bool = True,
) -> None:
    if not script_context().data:
        print("Not compared: the design ran without data.")
    elif not _agree(actual, expected, rtol, atol):
        sys.exit(f"FAIL! {fail_msg or ''}".rstrip())
    elif print_pass:
        print("PASS!")


def _agree(actual: Any, expected: Any, rtol: float | None, atol: float | None) -> bool:
    if (rtol, atol) == (None, None):
        return np.array_equal(actual, expected)
    relative = _RTOL if rtol is None else rtol
    wrong, compared = count_mismatches(actual, expected, rtol=relative, atol=atol)
    if compared < np.size(actual):
        tell(f"as in IRON, this comparison ends at element {compared:,}, which is not finite.")
    return not wrong


def assert_close_with_benchmark(
    actual: Any,
    expected: Any,
    *,
    bench: BenchmarkResult,
    ops: float | None = None,
    gflops_fmt: str = ".2f",
    float_rtol: float = 0.05,
    float_atol: float = 0.5,
    tolerance: Tolerance | None = None,
    fail_msg: str | None = None,
    mismatch_indices: bool = False,
) -> None:
    print_benchmark(bench)
    if ops is not None and bench.npu:
        print(f"NPU GFLOPS     : {ops / bench.npu.avg_us / 1e3:{gflops_fmt}}")
    is_whole = np.asarray(expected).dtype.kind in "iu"
    tolerance = tolerance or (Tolerance() if is_whole else Tolerance(float_rtol, float_atol))
    if (tolerance.rtol, tolerance.atol) != (None, None):
        assert_pass(actual, expected, rtol=tolerance.rtol, atol=tolerance.atol, fail_msg=fail_msg)
        return
    if mismatch_indices:
        wrong = np.argwhere(np.not_equal(actual, expected))[:5].tolist()
        fail_msg = f"{fail_msg or 'wrong output'}, first at {wrong}"
    assert_pass(actual, expected, fail_msg=fail_msg)
