"""Writes a Trace as a CSV table, or in the JSON that Perfetto opens."""

import csv
import gzip
import io
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np

from tileviz.analysis.activity import trace_of
from tileviz.analysis.barriers import analyse_barriers, barriers_of
from tileviz.analysis.critical_path import critical_path
from tileviz.atomic import PathLike, replacing
from tileviz.explore.sweep import inert
from tileviz.findings import plural, refusal
from tileviz.layout import Array
from tileviz.sim import Run
from tileviz.trace import PHASES, WAITS, Trace

_Event = dict[str, Any]

_SUFFIXES = (".json", ".json.gz", ".csv")
_COLUMNS = ("actor", "column", "row", "phase", "waiting", "start", "end", "about")
_AT_ONCE = 20_000  # rows, so that a long trace is never all in memory as text
# Perfetto's threads: one for the barriers, one for the critical path, and then one for each track.
_BARRIERS, _PATH, _TRACKS = 1, 2, 3


def save_trace(run: Run | Trace, path: PathLike) -> None:
    """Save what every actor did when, for Perfetto or as a table.

    Args:
        run: A Run, or a Trace on its own, whose barriers then have no names.
        path: A name that ends in .json or .json.gz for Perfetto, or in .csv for a table.

    Example:
        >>> import tempfile
        >>> run = tv.simulate(tv.examples.split_join(), data=False)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     tv.save_trace(run, f"{folder}/trace.json")
    """
    if not isinstance(run, Run | Trace):
        raise refusal(
            f"This needs a Run or a Trace, not a {type(run).__name__}. Pass what tv.simulate "
            "returns."
        )
    suffix = check_suffix(path)
    with (
        replacing(path) as temporary,
        gzip.open(temporary, "wb", 3) if suffix == ".json.gz" else temporary.open("wb") as file,
    ):
        (_write_table if suffix == ".csv" else _write_events)(run, file)


def check_suffix(path: PathLike) -> str:
    """Return the suffix that says how to write a trace, or raise if a name has none."""
    name = Path(path).name
    if suffix := next((each for each in _SUFFIXES if name.lower().endswith(each)), None):
        return suffix
    raise refusal(f"End the name '{name}' in .json or .json.gz for Perfetto, or in .csv.")


def _rows(*columns: Array) -> Iterator[tuple[Any, ...]]:
    for first in range(0, len(columns[0]), _AT_ONCE):
        yield from zip(*(each[first : first + _AT_ONCE].tolist() for each in columns), strict=True)


def _write_table(subject: Run | Trace, file: IO[bytes] | gzip.GzipFile) -> None:
    trace = trace_of(subject)
    actor, kind, start, end, *_ = every = trace.timeline
    texts, about = trace.subjects(every)
    who = [(inert(each.name), *(each.tile or ("", ""))) for each in trace.tracks]
    what = [(each, int(each in WAITS)) for each in PHASES]
    said = list(map(inert, texts))
    with io.TextIOWrapper(file, "utf-8", newline="") as text:
        table = csv.writer(text)
        table.writerow(_COLUMNS)
        rows = _rows(actor, kind, start, end, about)
        table.writerows((*who[a], *what[k], first, last, said[s]) for a, k, first, last, s in rows)


def _write_events(subject: Run | Trace, file: IO[bytes] | gzip.GzipFile) -> None:
    trace, encode = trace_of(subject), msgspec.json.encode
    notes = {"design": trace.name, "target": trace.chip.name}
    if isinstance(subject, Run):
        notes["accuracy"] = subject.accuracy
    elif subject.is_measured:
        notes["accuracy"] = "measured"
    has_path = subject.ok if isinstance(subject, Run) else not subject.is_measured
    path = _path(trace) if has_path else ()
    events = itertools.chain(_names(trace), _spans(trace), _synchronisation(subject), path)
    events = itertools.chain(events, _launches(trace))
    file.write(b'{"displayTimeUnit":"ns","otherData":%b,"traceEvents":[' % encode(notes))
    comma = b""
    while batch := list(itertools.islice(events, _AT_ONCE)):
        file.write(comma + encode(batch)[1:-1])
        comma = b",\n"
    file.write(b"]}\n")


def _nanoseconds(trace: Trace, cycles: Array | int) -> Array:
    """Return whole nanoseconds. Rounding each end of a span keeps neighbours from overlapping."""
    return np.array(np.rint(cycles * (1e9 / trace.chip.clock_hz)), np.int64)


def _names(trace: Trace) -> Iterator[_Event]:
    title = f"{trace.name} on {trace.chip.name}"
    yield {"ph": "M", "pid": 0, "name": "process_name", "args": {"name": title}}
    tracks = (
        f"{name.removesuffix(f' {tile}')} {tile}" if tile else name
        for name, _, tile, *_ in trace.tracks
    )
    for thread, name in enumerate(("barriers", "critical path", *tracks), _BARRIERS):
        yield {"ph": "M", "pid": 0, "tid": thread, "name": "thread_name", "args": {"name": name}}


def _times(trace: Trace, start: Array, end: Array) -> tuple[Array, Array, Array, Array]:
    """Return the starts and lengths of spans in microseconds, and then in cycles."""
    first, last = _nanoseconds(trace, start), _nanoseconds(trace, end)
    return first / 1000, (last - first) / 1000, start, end - start


def _spans(trace: Trace) -> Iterator[_Event]:
    track, phases, start, end, *_ = trace.timeline
    texts, about = trace.subjects(trace.timeline)
    sorts = ["waiting" if phase in WAITS else "work" for phase in PHASES]
    rows = _rows(track + _TRACKS, phases, about, *_times(trace, start, end))
    for thread, phase, subject, *times in rows:
        yield _slice(thread, sorts[phase], PHASES[phase], texts[subject], *times)


def _launches(trace: Trace) -> Iterator[_Event]:
    """Yield the launches, on a thread of their own after those of the tracks."""
    thread = _TRACKS + len(trace.tracks)
    start, end = np.array([(each.start, each.end) for each in trace.periods]).T
    if trace.launches:
        for name, args in (("name", {"name": "launches"}), ("sort_index", {"sort_index": 0})):
            yield {"ph": "M", "pid": 0, "tid": thread, "name": f"thread_{name}", "args": args}
    for launch, times in zip(trace.launches, _rows(*_times(trace, start, end)), strict=False):
        yield _slice(thread, "launch", launch.name, "", *times)


def _path(trace: Trace) -> Iterator[_Event]:
    path = critical_path(trace)
    for track, *times in _rows(path.track, *_times(trace, path.start, path.end)):
        yield _slice(_PATH, "critical", trace.tracks[track].name, "", *times)


def _synchronisation(subject: Run | Trace) -> Iterator[_Event]:
    """Return the barriers and the tokens. A Trace alone has an arrow for each wait that ended."""
    trace = trace_of(subject)
    if isinstance(subject, Run):
        passed = analyse_barriers(subject, barriers_of(subject))
        names, sites = [*(each.name for each in passed.barriers), "link"], passed.site_of_event
        tokens = passed.passes
        columns = tokens.barrier, tokens.giver, tokens.given, tokens.taker, tokens.taken
        arrows = [column[tokens.is_shown] for column in columns]
    else:
        names, sites, edges = ["barrier"], np.zeros_like(trace.barriers.released), trace.edges
        arrows = [np.zeros_like(edges.source), edges.source, edges.sent, edges.track, edges.end]
    return itertools.chain(_barriers(trace, names, sites), _arrows(trace, names, *arrows))


def _barriers(trace: Trace, names: list[str], sites: Array) -> Iterator[_Event]:
    events = trace.barriers
    if not len(sites):
        return
    times = _nanoseconds(trace, events.released) / 1000
    rows = _rows(sites, events.released, times, events.lost, events.last, events.tied)
    for site, cycle, time, lost, last, tied in rows:
        others = f" and {plural(tied, 'other')}" if tied else ""
        latest = trace.tracks[last].name + others if lost else ""
        args = {"cycle": cycle, "last": latest, "lost": lost}
        place = {"pid": 0, "tid": _BARRIERS, "ts": time}
        yield {"ph": "i", "cat": "barrier", "name": names[site], **place, "args": args}


def _arrows(trace: Trace, names: list[str], *columns: Array) -> Iterator[_Event]:
    """Yield arrows, each from the span that ends at a giving to the one that holds the taking."""
    sites, givers, given, takers, taken = columns
    starts = _nanoseconds(trace, given) - 1
    ends = np.minimum(_nanoseconds(trace, taken), _nanoseconds(trace, trace.end) - 1)
    rows = _rows(sites, givers + _TRACKS, starts / 1000, takers + _TRACKS, ends / 1000)
    for at, (site, giver, start, taker, end) in enumerate(rows):
        flow = {"pid": 0, "cat": "token", "name": names[site], "id": at}
        yield {"ph": "s", "tid": giver, "ts": start, **flow}
        yield {"ph": "f", "bp": "e", "tid": taker, "ts": end, **flow}


def _slice(
    thread: int, sort: str, name: str, about: str, ts: float, dur: float, cycle: int, cycles: int
) -> _Event:
    args = {"cycle": cycle, "cycles": cycles, "about": about}
    place = {"pid": 0, "tid": thread, "ts": ts, "dur": dur}
    return {"ph": "X", "cat": sort, "name": name, **place, "args": args}
