"""Words for a sweep's points, shared by its pictures and widgets."""

from tileviz.analysis.units import in_bytes, in_seconds
from tileviz.explore import Point, Sweep
from tileviz.findings import plural, refusal


def require_sweep(subject: object) -> None:
    if not isinstance(subject, Sweep):
        kind = type(subject).__name__
        raise refusal(f"This needs a Sweep, not a {kind}. Pass what tv.sweep returns.")


def costs_of(point: Point, remark: str = "") -> str:
    """For a point that is ok."""
    time, memory = in_seconds(point.seconds or 0), in_bytes(point.memory or 0)
    return f"{time}{remark}, {memory}, {plural(point.tiles or 0, 'tile')}"


def outcome_of(point: Point) -> str:
    if point.cycles is None:
        return f"{point.status.capitalize()}. {point.reason}".strip()
    return f"{plural(point.cycles, 'cycle')}: {costs_of(point, ' with launch')}"


def clocks_of(sweep: Sweep, start: str = "Times include the launch,") -> str:
    return f"{start} at {sweep.accuracy}." if sweep.accuracy else ""
