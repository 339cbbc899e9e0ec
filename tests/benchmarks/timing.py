"""Timing, peak memory, and the rows of a table."""

import gc
import sys
import time
import tracemalloc

SIZES = (0, 1, 2)
TRIES = 3


def best(*actions, tries=5):
    """The actions take turns, so that all see the same load."""
    times = [[] for _ in actions]
    for _ in range(tries):
        for action, taken in zip(actions, times, strict=True):
            start = time.perf_counter()
            action()
            taken.append(time.perf_counter() - start)
    return [min(taken) for taken in times]


def forget():
    """Empties tileviz's caches, so that a design is met for the first time."""
    modules = (module for name, module in list(sys.modules.items()) if name.startswith("tileviz"))
    for value in (value for module in modules for value in vars(module).values()):
        if callable(value) and hasattr(value, "cache_clear"):
            value.cache_clear()
    gc.collect()


def measured(prepare, action):
    """Seconds and peak bytes of `action`, on something newly prepared for each try."""

    def once():
        subject = prepare()
        forget()
        tracemalloc.reset_peak()
        before, start = tracemalloc.get_traced_memory()[0], time.perf_counter()
        action(subject)
        return time.perf_counter() - start, tracemalloc.get_traced_memory()[1] - before

    seconds = min(once()[0] for _ in range(TRIES))
    tracemalloc.start()
    _, peak = once()
    tracemalloc.stop()
    return seconds, peak


def heading(title, *columns):
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def scaling_heading(title):
    heading(title, "Work", "Small", "Usual", "Ten times", "Growth", "Peak MiB: usual; ten times")


def scaling_row(work, results):
    times, peaks = zip(*results, strict=True)
    cells = [*map(in_ms, times), f"{times[2] / times[1]:.1f}"]
    cells.append("; ".join(f"{peak / 2**20:,.1f}" for peak in peaks[1:]))
    print(f"| {work} | {' | '.join(cells)} |", flush=True)


def in_ms(seconds):
    return f"{seconds * 1e3:,.{int(seconds < 0.01)}f} ms"
