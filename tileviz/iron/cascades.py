"""Makes a fifo of each CascadeFlow, and gives each call that uses one the objects that it moves.

A script declares only the wire. The words that a call moves are found by trials of its kernel, so
that a run without data needs no C++.
"""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tileviz.design import Design, End, Fifo, Worker
from tileviz.findings import DesignError, Source
from tileviz.ir import nodes as n
from tileviz.ir.facts import facts_of
from tileviz.ir.naming import fresh_identifier, fresh_name, numbered_name
from tileviz.ir.walk import ports_of_objects, rewrite, statements
from tileviz.iron.costs import trials_of
from tileviz.iron.errors import misuse, tell, unsupported
from tileviz.iron.native import Compiled, without_comments
from tileviz.iron.native.cascade import LANES, OnCascade, Traffic, with_entries
from tileviz.kernels import STOCK, Kernel, Model
from tileviz.layout import ArrayType

_INTRINSIC = re.compile(r"\b(put_mcd|get_scd)|_cascade\s*<")
_ROLES: tuple[n.Role, ...] = ("writer", "reader")
_MOST_OBJECTS = 256  # for one call


class Flow(NamedTuple):
    """A cascade, from the worker of one name to that of another."""

    writer: str
    reader: str
    source: Source


def with_cascades(design: Design, flows: Sequence[Flow]) -> Design:
    """Return a design with its cascades. Refuse one whose kernels use a cascade that it lacks."""
    cascades = _Cascades(design, flows)
    return cascades.design() if flows or any(cascades.traffic.values()) else design


class _Cascades:
    def __init__(self, design: Design, flows: Sequence[Flow]) -> None:
        self._design, self._flows = design, flows
        joined = {name for flow in flows for name in (flow.writer, flow.reader)}
        called = {call.kernel for w in design.workers if w.name in joined for call in _calls(w)}
        self._kernels = _attachable(design.kernels, called)
        self._variants: dict[tuple[str, Traffic], Kernel] = {}
        self._opaque = set[str]()  # the workers with a kernel whose traffic is not known
        self.traffic = {worker.name: dict(self._traffic(worker)) for worker in design.workers}

    def design(self) -> Design:
        design, fifos = self._design, list[Fifo]()
        workers = {worker.name: worker for worker in design.workers}
        for flow in self._flows:
            ends = []
            for name, role in zip((flow.writer, flow.reader), _ROLES, strict=True):
                ends.append(End(name, len(workers[name].program.params)))
                workers[name] = _with_port(workers[name], role)
            counts = set.union(*self._counts(flow)) or {1}
            type = ArrayType((math.gcd(*counts), LANES), "int32")
            name = numbered_name("cascade", {*design.by_name, *(fifo.name for fifo in fifos)})
            fifo = Fifo(name, type, ends[0], (ends[1],), max(counts) // type.shape[0], cascade=True)
            fifos.append(replace(fifo, source=flow.source))
        design = replace(design, workers=tuple(workers.values()), fifos=(*design.fifos, *fifos))
        if doubted := next(filter(self._is_unknown, self._flows), None):
            return self._untimed(design, doubted)
        connected = tuple(self._connected(design, worker) for worker in design.workers)
        varied = {name for name, _ in self._variants}
        others = (kernel for name, kernel in self._kernels.items() if name not in varied)
        return replace(design, workers=connected, kernels=(*others, *self._variants.values()))

    def _traffic(self, worker: Worker) -> Iterator[tuple[n.Call, Traffic]]:
        """Yield the calls of a worker that use the cascade, each with the words that it moves."""
        trials = None
        for call in dict.fromkeys(_calls(worker)):
            kernel, found = self._kernels[call.kernel], {Traffic()}
            if kernel.stock:
                found = {self._stock_traffic(worker, call, STOCK[kernel.stock].arguments)}
            elif isinstance(model := kernel.model.function, OnCascade):
                trials = trials or trials_of(self._design, worker)
                try:
                    found = {model.traffic(trial.arguments(call)) for trial in trials}
                except DesignError:  # a run with values will say why
                    self._opaque.add(worker.name)
            elif not isinstance(model, Compiled):
                self._opaque.add(worker.name)
            if len(found) > 1:
                what = f"a call of '{call.kernel}' whose words on the cascade vary in number"
                raise unsupported(what, "Unroll the loop around it, with range.", call.source)
            if any(words := found.pop()):
                yield call, words

    def _stock_traffic(self, worker: Worker, call: n.Call, arguments: Sequence[str]) -> Traffic:
        """Return a word for each element of a stock product, on each side that its model has."""
        sides = [side in arguments for side in ("words", "out_words")]
        if not any(sides):
            return Traffic()
        facts = facts_of(worker.program, self._design.parameter_types(worker))
        return Traffic(*(facts.type_of(call.args[-1]).size if used else 0 for used in sides))

    def _counts(self, flow: Flow) -> tuple[set[int], set[int]]:
        """Return the numbers of words that calls write to a cascade, and that calls read."""
        written = {words.writes for words in self.traffic[flow.writer].values()}
        return written - {0}, {words.reads for words in self.traffic[flow.reader].values()} - {0}

    def _is_unknown(self, flow: Flow) -> bool:
        ends = zip((flow.writer, flow.reader), self._counts(flow), strict=True)
        return any(name in self._opaque and not counts for name, counts in ends)

    def _untimed(self, design: Design, doubted: Flow) -> Design:
        """Return a design whose cascades carry nothing, and whose kernels on them have no model."""
        tell(
            f"the cascade from '{doubted.writer}' to '{doubted.reader}' has a kernel whose C++ "
            "cannot run here, so the cascades are placed but not simulated.",
            at=doubted.source,
        )
        users = {call.kernel for calls in self.traffic.values() for call in calls}
        kernels = (
            Kernel(k.name, stack=k.stack, external=k.external) if k.name in users else k
            for k in design.kernels
        )
        return replace(design, kernels=tuple(kernels))

    def _connected(self, design: Design, worker: Worker) -> Worker:
        """Return a worker that holds the objects of its cascades during each call."""
        program, traffic = worker.program, self.traffic[worker.name]
        ports = {
            program.params[at].role: (program.params[at].name, fifo.type.shape[0])
            for at, (fifo, _) in design.ports(worker).items()
            if fifo.cascade
        }
        used = [s.var for s in statements(program.body) if isinstance(s, n.Let | n.For)]
        fresh = itertools.count(max([*used, *ports_of_objects(program.body)], default=0) + 1)

        def acquired(call: n.Call, role: n.Role, words: int) -> list[n.Acquire]:
            if not words:
                return []
            if role not in ports:
                deed = "reads from" if role == "reader" else "writes to"
                message = f"'{call.kernel}' {deed} the cascade, and its worker has none. "
                raise misuse(
                    f"{message}Add a CascadeFlow(writer, reader).", "protocol", call.source
                )
            port, each = ports[role]
            if words // each > (1 if self._kernels[call.kernel].stock else _MOST_OBJECTS):
                what = f"a call that moves {words:,} words of a cascade, in parts of {each:,}"
                raise unsupported(
                    what, "Move as many words in each call at both ends.", call.source
                )
            objects = tuple(itertools.islice(fresh, words // each))
            return [n.Acquire(port, objects, source=call.source)]

        def around(step: n.Stmt) -> list[n.Stmt]:
            if not isinstance(step, n.Call):
                return [step]
            words = traffic.get(step, Traffic())
            taken, made = (
                acquired(step, "reader", words.reads),
                acquired(step, "writer", words.writes),
            )
            objects = Traffic(*(sum(len(a.objects) for a in side) for side in (taken, made)))
            args = (*step.args, *(n.Ref(var) for each in taken + made for var in each.objects))
            call = replace(step, kernel=self._variant(step.kernel, objects), args=args)
            # A core asks for words only when it can pass them on, so a whole chain starts at once.
            held = made + taken
            return [
                *held,
                call,
                *(n.Release(a.port, len(a.objects), source=a.source) for a in held),
            ]

        return replace(worker, program=replace(program, body=rewrite(program.body, around)))

    def _variant(self, name: str, objects: Traffic) -> str:
        """Return the name of the kernel for the calls that are given so many objects."""
        kernel = self._kernels[name]
        if not isinstance(model := kernel.model.function, OnCascade):
            return name
        if (name, objects) not in self._variants:
            taken = {*self._kernels, *(each.name for each in self._variants.values())}
            is_first = all(name != other for other, _ in self._variants)
            self._variants[name, objects] = replace(
                kernel,
                name=name if is_first else fresh_name(name, taken),
                model=Model(OnCascade(model.kernel, objects.reads), kernel.model.cycles),
            )
        return self._variants[name, objects].name


def _calls(worker: Worker) -> Iterator[n.Call]:
    return (step for step in statements(worker.program.body) if isinstance(step, n.Call))


def _attachable(kernels: Sequence[Kernel], on_cascades: set[str]) -> dict[str, Kernel]:
    """Return kernels by name, with a model that takes a cascade for each that might use one."""
    compiled = {k.name: k.model.function for k in kernels if isinstance(k.model.function, Compiled)}
    users = {
        name: code
        for name, code in compiled.items()
        if name in on_cascades or _INTRINSIC.search(without_comments(code.text))
    }
    found = {kernel.name: kernel for kernel in kernels}
    for name, code in compiled.items():
        siblings = [u for u in users.values() if (u.text, u.flags) == (code.text, code.flags)]
        if siblings:
            whole = with_entries(code, siblings)
            model = Model(OnCascade(whole) if name in users else whole, found[name].model.cycles)
            found[name] = replace(found[name], model=model)
    return found


def _with_port(worker: Worker, role: n.Role) -> Worker:
    params = worker.program.params
    wish = "cascade_in" if role == "reader" else "cascade_out"
    port = n.Param(fresh_identifier(wish, {param.name for param in params}), role)
    return replace(worker, program=replace(worker.program, params=(*params, port)))
