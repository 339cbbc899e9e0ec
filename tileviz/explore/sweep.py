"""Sweeps: a design for each combination of some settings, each run without data.

One point is made and measured in `sweep_points`, and `executors` runs many at once.
"""

import csv
import functools
import io
import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args, overload

import msgspec
import numpy as np

from tileviz.atomic import PathLike, write_text
from tileviz.explore.sweep_points import InputsFor, Maker, Point, Settings, spelled
from tileviz.findings import DesignError, errors, plural, refusal
from tileviz.tables import as_html, as_text

if TYPE_CHECKING:
    from concurrent.futures import Executor

MAX_POINTS = 100_000
_ROWS_SHOWN = 10
_HEADINGS = ("cycles", "time (µs)", "memory (B)", "tiles", "DRAM (B)", "est. energy (µJ)")
_COLUMNS = {"dram": "dram_bytes", "energy": "estimated_joules"}  # of CSV and JSON
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_MOST_IN_HTML = 1000

Cost = Literal["cycles", "seconds", "memory", "tiles", "dram", "energy"]
COSTS: tuple[Cost, ...] = get_args(Cost)
USUAL_COSTS: tuple[Cost, ...] = ("seconds", "memory", "tiles")
Axes = dict[str, Sequence[Any]]


class Unfinished(UserWarning):
    """A sweep came back with points that were not run."""


def sweep(
    source: Any,
    /,
    *args: Any,
    points: Sequence[Settings] | None = None,
    inputs: InputsFor = None,
    executor: "Executor | None" = None,
    progress: bool = True,
    **settings: Any,
) -> "Sweep":
    """Time `source(*args, **settings)` for every combination of the settings that vary.

    An interrupt returns the points so far.

    Args:
        source: A function that returns a Design, a Design, or what `tv.compile` takes.
        args: What every call of `source` gets first.
        points: Combinations that form no grid, each a dict of settings.
        inputs: Arrays by name, or a function from a design to them, where data steers the run.
        executor: A `concurrent.futures.Executor` on which to run the points.
        progress: Whether a long sweep shows a progress bar.
        settings: A list or a range varies. Anything else, a tuple too, is one value. A name that
            `source` does not take may be `target`, or a parameter of the chip. "chip.rows" is the
            chip's even if `source` takes `rows`.

    Example:
        >>> [point["depth"] for point in tv.sweep(tv.examples.split_join(), depth=[1, 2])]
        [1, 2]
    """
    axes, fixed = split(settings)
    maker = Maker(source, args, fixed, inputs)
    return Sweep.planned(maker, axes, points).resume(executor=executor, progress=progress)


def split(settings: Settings) -> tuple[Axes, Settings]:
    """Return the settings that vary, and those that do not."""
    axes = {name: each for name, each in settings.items() if isinstance(each, list | range)}
    if empty := [name for name, values in axes.items() if not values]:
        raise refusal(f"'{empty[0]}' has no values to try. Give it one or more.")
    return dict(axes), {name: each for name, each in settings.items() if name not in axes}


class Sweep(Sequence[Point]):
    """Every point that was asked for, in order, with the last setting changing fastest."""

    def __init__(self, name: str, points: Sequence[Point], interrupted: bool = False) -> None:
        self.name, self.points, self.interrupted = name, tuple(points), interrupted

    @classmethod
    def planned(cls, maker: Maker, axes: Axes, starts: Sequence[Settings] | None = None) -> "Sweep":
        """Return a sweep with none of its points run."""
        if not axes and starts is None:
            raise refusal("Nothing varies. Give a setting a list or a range, as in depth=[1, 2].")
        starts = [{}] if starts is None else list(starts)
        if not starts or not all(isinstance(start, Mapping) for start in starts):
            raise refusal('points takes one dict or more, as in points=[{"m": 32}, {"m": 64}].')
        if (count := len(starts) * math.prod(map(len, axes.values()))) > MAX_POINTS:
            message = f"This sweep has {count:,} points, and the limit is {MAX_POINTS:,}."
            raise refusal(f"{message} Try fewer values.", "limit")
        for name in (*axes, *maker.fixed):
            if (any if name in axes else all)(name in start for start in starts):
                raise refusal(f"'{name}' is given both in points and by itself. Leave one out.")
        maker = maker.recognising({**starts[0], **{name: each[0] for name, each in axes.items()}})
        for names in dict.fromkeys(map(tuple, starts)):
            maker.require([*names, *axes])
        grid = itertools.product(starts, *axes.values())
        settings = ({**start, **dict(zip(axes, values, strict=True))} for start, *values in grid)
        return cls(maker.name, [Point(each, maker) for each in settings])

    def resume(self, *, executor: "Executor | None" = None, progress: bool = True) -> "Sweep":
        """Return a sweep in which the points that were not run have been tried too."""
        from tqdm.auto import tqdm

        from tileviz.explore.executors import measured

        points, interrupted = list(self.points), False
        waiting = {at: point for at, point in enumerate(points) if point.status == "not run"}
        # A quick sweep shows no bar, and nor does one whose stderr is a file.
        bar = tqdm(
            total=len(waiting), unit="point", leave=False, delay=0.5, disable=not progress or None
        )
        try:
            with bar, closing(measured(waiting, executor)) as results:
                for at, point in results:
                    points[at] = point
                    bar.update()
        except KeyboardInterrupt:
            interrupted = True
        result = Sweep(self.name, points, interrupted)
        if result.unfinished:
            warnings.warn(f"{result.outcome} Call .resume() for the rest.", Unfinished, 3)
        return result

    @property
    def accepted(self) -> list[Point]:
        """The points that ran well, the fastest first, and of equals the smallest."""
        return sorted((point for point in self if point.ok), key=_costs(USUAL_COSTS))

    @property
    def refused(self) -> list[Point]:
        return [point for point in self if point.status == "refused"]

    @property
    def unfinished(self) -> list[Point]:
        """The points that an interrupt or a dead worker kept from running."""
        return [point for point in self if point.status == "not run"]

    @property
    def best(self) -> Point:
        if accepted := self.accepted:
            return accepted[0]
        causes = errors(self.refused[0].findings) if self.refused else ()
        raise DesignError(*refusal(f"No point is best. {self.outcome}").findings, *causes)

    def best_by(self, cost: Cost) -> Point:
        """Return the point with the least of one cost, and of equals the fastest.

        Args:
            cost: "seconds", "cycles", "memory", "tiles", "dram" or "energy".

        Example:
            >>> tv.sweep(tv.examples.split_join(), depth=[2, 3]).best_by("memory")["depth"]
            2
        """
        return min(self.accepted or [self.best], key=_costs([cost]))

    @functools.cached_property
    def pareto(self) -> list[Point]:
        """The points that no other beats in time, memory or tiles without losing in another."""
        return self.pareto_by(*USUAL_COSTS)

    def pareto_by(self, *costs: Cost) -> list[Point]:
        """Return the points that no other beats in one of some costs without losing in another.

        Args:
            costs: Names as for `best_by`. The points are in the order of the first.

        Example:
            >>> sweep = tv.sweep(tv.examples.split_join(), dram_energy=[1e-12, 2e-12])
            >>> [point["dram_energy"] for point in sweep.pareto_by("seconds", "energy")]
            [1e-12]
        """
        front: list[Point] = []
        costs_of, kept = _costs(costs), np.empty((0, len(costs)))
        for point in sorted(self.accepted, key=costs_of):
            own = costs_of(point)
            if not ((kept <= own).all(axis=1) & (kept < own).any(axis=1)).any():
                front.append(point)
                kept = np.vstack([kept, own])
        return front

    @functools.cached_property
    def axes(self) -> dict[str, list[str]]:
        """For each setting, the labels of its values, in the order given."""
        names = dict.fromkeys(name for point in self for name in point.settings)
        return {
            name: list(dict.fromkeys(spelled(point.settings.get(name, "")) for point in self))
            for name in names
        }

    @property
    def outcome(self) -> str:
        unfinished = self.unfinished
        counts = {"accepted": self.accepted, "refused": self.refused, "not run": unfinished}
        parts = ", ".join(f"{len(points):,} {word}" for word, points in counts.items() if points)
        causes = ["It was interrupted."] if self.interrupted else [p.reason for p in unfinished]
        return f"{plural(len(self), 'point')}: {parts}. {next(filter(None, causes), '')}".strip()

    @property
    def accuracy(self) -> str:
        """The clocks behind the times, and how far to trust them."""
        return "; or ".join(dict.fromkeys(point.accuracy for point in self if point.ok))

    @property
    def table(self) -> "Table":
        """The points as rows, the fastest first, to show or to save as CSV or JSON."""
        ranked = [*self.accepted, *self.refused, *self.unfinished]
        return Table(list(self.axes), ranked, self.pareto)

    @overload
    def __getitem__(self, at: int) -> Point: ...
    @overload
    def __getitem__(self, at: slice) -> Sequence[Point]: ...
    def __getitem__(self, at: int | slice) -> Point | Sequence[Point]:
        return self.points[at]

    def __iter__(self) -> Iterator[Point]:
        return iter(self.points)

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        return f"<Sweep of {self.name}. {self.outcome}>\n{self.table.text(_ROWS_SHOWN)}"


def _costs(names: Sequence[Cost]) -> Callable[[Point], list[float]]:
    """Return a function that gives some costs of a point. Raises for a name that is no cost."""
    if unknown := [name for name in names if name not in COSTS]:
        raise refusal(f"{unknown[0]!r} is not a cost of a point. Use one of {', '.join(COSTS)}.")
    return lambda point: [getattr(point, name) for name in names]


class Table:
    """A sweep's points as rows, which show as text or HTML and save as CSV or JSON."""

    def __init__(self, names: Sequence[str], points: Sequence[Point], front: Sequence[Point]):
        self.names, self.points, self._front = names, points, set(map(id, front))

    @property
    def headings(self) -> list[str]:
        return [*self.names, *_HEADINGS, "note"]

    def cells(self, point: Point) -> list[str]:
        """Return a point's row as text, for people to read."""
        settings = [spelled(point.settings.get(name, "")) for name in self.names]
        if point.seconds is None:
            return [*settings, *[""] * len(_HEADINGS), f"{point.code}: {point.reason}".strip(": ")]
        counts = (f"{count:,}" for count in (point.memory, point.tiles, point.dram))
        figures = f"{point.cycles:,}", _micro(point.seconds), *counts, _micro(point.energy or 0)
        warned = dict.fromkeys(f"warning: {finding.code}" for finding in point.findings)
        notes = ["Pareto", *warned] if id(point) in self._front else list(warned)
        return [*settings, *figures, ", ".join(notes)]

    @property
    def records(self) -> list[dict[str, Any]]:
        """One flat dict for each point, as `pandas.DataFrame` takes them."""
        records = []
        for point in self.points:
            results = self._results(point)
            settings = {
                f"{name}_setting" if name in results else name: _plain(point.settings.get(name))
                for name in self.names
            }
            records.append(settings | results)
        return records

    def text(self, most: int | None = None) -> str:
        rows = [self.headings, *map(self.cells, self.points[:most])]
        rows = [[" ".join(cell.splitlines()) for cell in row] for row in rows]
        text = as_text(rows, range(len(self.headings) - 1))
        more = len(self.points) + 1 - len(rows)
        return f"{text}\n... and {more:,} more" if more else text

    def csv(self) -> str:
        file, records = io.StringIO(), self.records
        rows = [list(records[0]), *(record.values() for record in records)]
        csv.writer(file).writerows(map(inert, row) for row in rows)
        return file.getvalue()

    def json(self) -> str:
        """Return JSON in the layout of `tileviz run --json`, with more fields."""
        runs = [
            {
                "design": point.name,
                "target": point.target,
                "settings": {name: _plain(value) for name, value in point.settings.items()},
                **self._results(point),
                "findings": point.findings,
            }
            for point in self.points
        ]
        return msgspec.json.format(msgspec.json.encode({"runs": runs})).decode() + "\n"

    def save(self, path: PathLike) -> None:
        file = Path(path)
        if not (form := {".csv": self.csv, ".json": self.json}.get(file.suffix.lower())):
            raise refusal(f"End the name '{file.name}' in .csv or .json.")
        write_text(path, form())

    def _results(self, point: Point) -> dict[str, Any]:
        return {
            "status": point.status,
            **{_COLUMNS.get(name, name): getattr(point, name) for name in COSTS},
            "pareto": id(point) in self._front,
            "accuracy": point.accuracy,
            "reason": point.reason,
        }

    def _repr_html_(self) -> str:
        rows = [self.headings, *map(self.cells, self.points[:_MOST_IN_HTML])]
        is_cut = len(self.points) > _MOST_IN_HTML
        caption = f"{_MOST_IN_HTML:,} of {len(self.points):,} points" if is_cut else ""
        return as_html(rows, range(len(self.headings) - 1), caption)

    def __repr__(self) -> str:
        return self.text()


def _micro(amount: float) -> str:
    """Format an amount in millionths of its unit."""
    return f"{amount * 1e6:,.{1 if amount >= 1e-6 else 3}f}"


def _plain(value: object) -> object:
    """Convert a setting to something that JSON can hold."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, tuple | list):
        return list(map(_plain, value))
    return value if isinstance(value, str | int | float | None) else spelled(value)


def inert(cell: object) -> object:
    """Quote text that starts like a formula, so that a spreadsheet does not run it."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
