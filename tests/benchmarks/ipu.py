"""Prints the speed figures of docs/ipu.md: `python tests/benchmarks/ipu.py`.

Each is the best of five fresh processes, so that nothing is cached. Imports are not timed.
"""

import io
import subprocess
import sys
import time

import tileviz as tv
from tileviz.sim import ramps

CASES = [
    ("dynamic_lookup", "lookup"),
    ("dynamic_lookup", "phases"),
    ("halo_stencil", "phases"),
    ("halo_stencil", "array"),
    ("halo_stencil", "array_heatmap"),
]


def drawn(view):
    return view.svg if isinstance(view, tv.views.Picture) else view.savefig(io.BytesIO())


def once(example, view):
    drawn(tv.views.heatmap(tv.simulate(tv.examples.split_join(), data=False)))  # loads matplotlib
    marks = [time.process_time()]
    design = getattr(tv.examples, example)()
    marks.append(time.process_time())
    run = tv.simulate(design, dict(ramps(design)))
    marks.append(time.process_time())
    drawn(getattr(tv.views, view)(run))
    print(marks[1] - marks[0], marks[2] - marks[1], time.process_time() - marks[2])


def main():
    for example, view in CASES:
        command = [sys.executable, __file__, example, view]
        tries = [[*map(float, subprocess.check_output(command).split())] for _ in range(5)]
        times = " | ".join(f"{seconds * 1e3:.0f} ms" for seconds in min(tries, key=sum))
        print(f"| `{example}()` | `{view}` | {times} |", flush=True)


if __name__ == "__main__":
    once(*sys.argv[1:]) if sys.argv[1:] else main()
