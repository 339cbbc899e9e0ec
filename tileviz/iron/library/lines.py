"""Loops over the lines of an image, for a core body to call. Weights are held throughout."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tileviz.iron.language.control import range_
from tileviz.iron.language.fifos import ObjectFifoHandle as Handle

__all__ = ["row_at_a_time", "row_at_a_time_tiled", "row_at_a_time_with_skip", "sliding_3row"]

Step = Callable[..., object]


@contextmanager
def _holding(*handles: Handle | None) -> Iterator[list[Any]]:
    yield [handle and handle.acquire(1) for handle in handles]
    for handle in filter(None, handles):
        handle.release(1)


def _each(count: int, handles: list[Handle], step: Step, of_wts: Handle | None) -> None:
    with _holding(of_wts) as (weights,):
        for _ in range_(count):
            with _holding(*handles) as objects:
                step(*objects, weights)


def row_at_a_time(
    of_in: Handle, of_out: Handle, *, n_rows: int, do_kernel: Step, of_wts: Handle | None = None
) -> None:
    _each(n_rows, [of_in, of_out], do_kernel, of_wts)


def row_at_a_time_tiled(
    of_in: Handle, of_out: Handle, *, n_rows: int, n_tiles_per_row: int, **options: Any
) -> None:
    row_at_a_time(of_in, of_out, n_rows=n_rows * n_tiles_per_row, **options)


def row_at_a_time_with_skip(
    of_in: Handle,
    of_out: Handle,
    of_skip: Handle,
    *,
    n_rows: int,
    do_kernel: Step,
    of_wts: Handle | None = None,
) -> None:
    _each(n_rows, [of_in, of_out, of_skip], do_kernel, of_wts)


def sliding_3row(
    of_in: Handle, of_out: Handle, *, n_out_rows: int, do_kernel: Step, of_wts: Handle | None = None
) -> None:
    """The first and the last line stand in for their missing neighbours."""

    def output(window: tuple[int, int, int], finished: int, weights: Any, place: int) -> None:
        lines = of_in.acquire(window[-1] + 1)
        with _holding(of_out) as (out,):
            do_kernel(*(lines[at] for at in window), out, weights, place)
            if finished:
                of_in.release(finished)

    with _holding(of_wts) as (weights,):
        output((0, 0, 1), 0, weights, place=0)
        for _ in range_(n_out_rows - 2):
            output((0, 1, 2), 1, weights, place=1)
        output((0, 1, 1), 2, weights, place=2)
