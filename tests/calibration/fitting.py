"""Least squares on relative errors, in which every prediction is a run of the simulator."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_NUDGE = 1.05


class Case(NamedTuple):
    name: str
    measured: float
    predict: Callable  # from a NamedTuple of constants


def predictions(cases, constants):
    return np.array([case.predict(constants) for case in cases])


def errors(cases, constants):
    """Relative, and positive where the simulator's figure is the larger."""
    return predictions(cases, constants) / [case.measured for case in cases] - 1


def fit(cases, start, steps):
    """Gauss-Newton in logarithms. The slopes are taken once, at `start`, as runs are dear."""
    base = predictions(cases, start)
    nudged = (start._replace(**{name: value * _NUDGE}) for name, value in start._asdict().items())
    slopes = np.log([predictions(cases, each) / base for each in nudged]).T / np.log(_NUDGE)
    constants = start
    for _ in range(steps):
        change, *_ = np.linalg.lstsq(slopes, -np.log1p(errors(cases, constants)), rcond=None)
        constants = start._make(map(float, constants * np.exp(change)))
    return constants


def cross_validate(cases, folds, start, steps):
    """The error of each case in `folds`, by name, with constants fitted to all outside its fold."""
    found = {}
    for fold in folds:
        constants = fit([case for case in cases if case not in fold], start, steps)
        found |= {case.name: e for case, e in zip(fold, errors(fold, constants), strict=True)}
    return found


def percentiles(relative):
    """The median, the 90th percentile and the largest of the errors' sizes."""
    return np.percentile(np.abs(list(relative)), [50, 90, 100])


def spearman(one, other):
    ranks = [np.argsort(np.argsort(values)) for values in (one, other)]
    return np.corrcoef(ranks)[0, 1]
