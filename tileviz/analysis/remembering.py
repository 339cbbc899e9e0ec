"""Keeps what was worked out from a run, since a timeline asks again at every zoom."""

import functools
import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from tileviz.sim import Run

Analysis = TypeVar("Analysis", bound=Callable[..., Any])


def remembered(analysis: Analysis) -> Analysis:
    """For a function of a Run and of hashable arguments. Its results go when the run does, and so
    must not refer to it."""
    results = weakref.WeakKeyDictionary[Run, dict[Hashable, Any]]()

    @functools.wraps(analysis)
    def recall(run: Run, *args: Hashable) -> Any:
        known = results.setdefault(run, {})
        if args not in known:
            known[args] = analysis(run, *args)
        return known[args]

    return cast(Analysis, recall)
