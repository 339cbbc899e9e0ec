"""Says why a coprocessor's queues did not finish."""

from collections.abc import Iterator

from msgspec.structs import astuple, replace

from tileviz.findings import Finding, Note, error, plural, warning
from tileviz.machine import HOST, Machine
from tileviz.sim import Trace


def queue_findings(machine: Machine, trace: Trace) -> Iterator[Finding]:
    queues = machine.command_queues
    popping = [at for at in queues if at in trace.stuck and _pops(machine, trace, at)]
    if HOST in trace.stuck:
        yield _deadlock(machine, trace)
    elif popping:
        message = (
            f"The run ends while {_waiting(machine, trace, popping[0])}, so the work behind that "
            "is never done. Push that token, and end with tv.sync()."
        )
        yield error("unfinished", message, at=trace.stuck[popping[0]].source)
    else:
        yield from _spare_tokens(machine, trace)


def _pops(machine: Machine, trace: Trace, actor: int) -> bool:
    return trace.stuck[actor].semaphore in machine.command_queues[actor].tokens.values()


def _awaited(trace: Trace, actor: int) -> int:
    return trace.dependencies[trace.stuck[actor].semaphore].releaser or HOST


def _waiting(machine: Machine, trace: Trace, actor: int) -> str:
    name, other = (machine.actors[at].name for at in (actor, _awaited(trace, actor)))
    if actor == HOST:
        return f"the host waits in tv.sync() for {other}"
    return f"{name} waits for token {trace.wanted(trace.stuck[actor].semaphore):,} from {other}"


def _deadlock(machine: Machine, trace: Trace) -> Finding:
    chain = [HOST]
    while (other := _awaited(trace, chain[-1])) not in chain and _pops(machine, trace, other):
        chain.append(other)
    waits = [_waiting(machine, trace, actor) for actor in chain]
    is_loop = other in chain
    if is_loop:  # the first pop in the text is the one that nothing comes before
        popping = min(chain[chain.index(other) :], key=lambda at: trace.stuck[at].statement or 0)
    else:
        popping = chain[-1]
    sender, receiver = (machine.command_queues[at] for at in (_awaited(trace, popping), popping))
    pair = f"{sender.number}, {receiver.number}"
    if is_loop:
        message = (
            f"These wait for each other: {'; '.join(waits[chain.index(other) :])}. A token that "
            f"goes round a loop needs a first tv.push({pair}) before the loop."
        )
    else:
        given = trace.given(trace.stuck[chain[-1]].semaphore)
        message = (
            f"{waits[-1].capitalize()}, which pushes {f'only {given:,}' if given else 'none'} "
            f"before the host's sync. Add tv.push({pair}) after the work that it should wait for."
        )
    sources = [trace.stuck[actor].source for actor in chain]
    notes = (
        Note(f"{text.capitalize()}.", *astuple(at)) for text, at in zip(waits, sources, strict=True)
    )
    return replace(error("deadlock", message, at=trace.stuck[popping].source), notes=tuple(notes))


def _spare_tokens(machine: Machine, trace: Trace) -> Iterator[Finding]:
    sequence = machine.design.sequence
    assert sequence
    for queue in machine.command_queues.values():
        for sender, tokens in queue.tokens.items():
            if (spare := trace.given(tokens) - trace.wanted(tokens)) > 0:
                message = (
                    f"Queue {sender} pushes {plural(spare, 'token')} that {queue.name} never pops. "
                    f"The next program would find them there: add tv.pop({sender}, {queue.number})."
                )
                yield warning("protocol", message, at=sequence.source)
