"""Findings for the races among a host, its cache and its queues, each with the line to add."""

from collections.abc import Iterator

from msgspec.structs import astuple, replace

from tileviz.findings import Code, Finding, Note, error
from tileviz.ir import nodes as n
from tileviz.ir.walk import statements
from tileviz.machine import HOST, Machine
from tileviz.sim import Access, Race, Trace


def queue_races(machine: Machine, trace: Trace) -> Iterator[Finding]:
    """The first race on each buffer, and apart from that its first unfinished write."""
    firsts = {(race.memory, race.kind == "unfinished"): race for race in reversed(trace.races)}
    for race in reversed(firsts.values()):
        accesses = [race.first] if race.kind == "unfinished" else [race.first, race.second]
        notes = tuple(
            Note(f"{_deed(machine, access).capitalize()} here.", *astuple(access.source))
            for access in accesses
        )
        code: Code = "unfinished" if race.kind == "unfinished" else "race"
        finding = error(code, _message(machine, race), [race.memory], accesses[-1].source)
        yield replace(finding, notes=notes)


def _deed(machine: Machine, access: Access) -> str:
    who = "the host" if access.actor == HOST else machine.actors[access.actor].name
    return f"{who} {'writes' if access.writes else 'reads'}"


def _message(machine: Machine, race: Race) -> str:
    element = f"element {race.element:,} of '{race.memory}'"
    first, second = _deed(machine, race.first), _deed(machine, race.second)
    match race.kind:
        case "unfinished":
            return f"The run can end before {first} {element}. End with tv.sync()."
        case "unflushed":
            return (
                f"{second.capitalize()} {element} while the host's write to it is still in the "
                "cache, so it gets the old value. Put a tv.read_barrier for it between them."
            )
        case "stale":
            return (
                f"The host reads {element} from its cache, though {first} it later than that copy "
                "was made. After the sync, put a tv.write_barrier that covers it."
            )
    queues, remedy = machine.command_queues, "Have the host wait first, with tv.sync()."
    if race.first.actor in queues and race.second.actor in queues:
        one, other = (queues[access.actor].number for access in (race.first, race.second))
        steps = statements(machine.host.program.body)
        ways = {(s.sender, s.receiver) for s in steps if isinstance(s, n.Token)}
        remedy = (
            f"Pass a token: tv.push({one}, {other}) after the one and tv.pop({one}, {other}) "
            "before the other, or the other way round."
        )
        if len(ways & {(one, other), (other, one)}) == 1:
            sender, receiver = (other, one) if (one, other) in ways else (one, other)
            remedy += (
                f" Tokens go only from queue {receiver} to queue {sender}. If a buffer is used "
                f"again, one must come back: tv.push({sender}, {receiver})."
            )
    return (
        f"Nothing orders two accesses to {element}: {first} it and {second} it. Which comes first "
        f"is luck. {remedy}"
    )
