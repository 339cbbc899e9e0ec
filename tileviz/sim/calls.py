"""Calls a kernel's NumPy model, and follows undefined values through it."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from tileviz.ir import nodes as n
from tileviz.ir.facts import Facts
from tileviz.kernels import STOCK, Kernel
from tileviz.kernels.compiled import CompiledModel, Trial
from tileviz.sim.errors import Fault
from tileviz.sim.memory import differing

# What a model may do with an argument: a scratch buffer might be read, written or both.
Use = Literal["reads", "writes", "updates", "scratch"]


class Callee(NamedTuple):
    name: str
    function: Callable[..., object]
    uses: tuple[Use, ...]
    trial: Trial | None = None  # for a `function` whose calls affect later ones

    def tracked(self, args: Sequence[Any], masks: Sequence[Any]) -> None:
        """Call the model, and update the masks of the arguments that it may write.

        Its inside is opaque, so it is also tried on copies in which the undefined elements are very
        low and very high. What then comes out differently is undefined.
        """
        trials = [self._tried(args, masks, high) for high in (False, True)]
        before = list(map(_copied, args))
        result = self.function(*args)
        outputs = [at for at, use in enumerate(self.uses) if use != "reads"]
        for at in outputs:
            masks[at][...] = False
        for trial in trials:
            for at in outputs:
                masks[at][...] |= trial is None or differing(args[at], trial[at])
        if not self.trial and any(masks[at].any() for at in outputs):
            self._require_stateless(before, outputs)
        unused = (masks[at].all() and not np.shares_memory(result, args[at]) for at in outputs)
        if isinstance(result, np.ndarray) and outputs and all(unused):
            text = f"calls '{self.name}', which returns its result. Store it: out[:] = ..."
            raise Fault("structure", text)

    def _tried(self, args: Sequence[Any], masks: Sequence[Any], high: bool) -> list[Any] | None:
        """Return copies of the arguments after a trial, or None if it failed."""
        copies = [_with_extremes(*pair, high) for pair in zip(args, masks, strict=True)]
        try:
            if self.trial:
                self.trial(args, copies, high)
            else:
                self.function(*copies)
        except Exception:  # such as an undefined index
            return None
        return copies

    def _require_stateless(self, args: Sequence[Any], outputs: list[int]) -> None:
        """Refuse a model whose results vary from call to call, as the trials corrupt its state."""
        again = list(map(_copied, args))
        self.function(*args)
        self.function(*again)
        if any(differing(args[at], again[at]).any() for at in outputs):
            text = (
                f"calls '{self.name}', which gives different results for the same arguments. "
                "A model is called more than once to follow undefined values, so keep its state "
                "in a buffer, and pass that as an argument."
            )
            raise Fault("unsupported", text)


def _copied(arg: Any) -> Any:
    return arg.copy() if isinstance(arg, np.ndarray) else arg


def _with_extremes(arg: Any, mask: Any, high: bool) -> Any:
    if not np.any(mask):
        return _copied(arg)
    values = np.array(arg)
    if values.dtype.kind in "iu":
        limits = np.iinfo(values.dtype)
        extreme = np.array(limits.max if high else limits.min, values.dtype)
    else:
        # In every float format these bytes make a large, finite number.
        extreme = np.frombuffer((b"\x5b" if high else b"\xdb") * values.itemsize, values.dtype)[0]
        extreme = np.array(high) if values.dtype == bool else extreme
    np.copyto(values, extreme, where=mask)
    return values[()]


def model_of(kernel: Kernel) -> Callable[..., object] | None:
    """Return what computes a kernel's results. Its own code wins over a stock model of it."""
    if kernel.stock and not isinstance(kernel.model.function, CompiledModel):
        return STOCK[kernel.stock].function
    return kernel.model.function


def callee_for(call: n.Call, kernel: Kernel, facts: Facts, statics: dict[object, Any]) -> Callee:
    """Return what carries out a call. `statics` is the state of compiled code on its core."""
    function = model_of(kernel)
    assert function
    trial = None
    if isinstance(function, CompiledModel):
        function, trial = function.on_core(statics)
    elif kernel.options:
        function = functools.partial(function, **dict(kernel.options))
    return Callee(kernel.name, function, uses_of(call, kernel, facts), trial)


def uses_of(call: n.Call, kernel: Kernel, facts: Facts) -> tuple[Use, ...]:
    """Return what a call does with each argument. Only stock kernels say what they write."""

    def use(at: int, arg: n.Expr) -> Use:
        if not isinstance(arg, n.Ref) or not facts.type_of(arg).shape:
            return "reads"
        if kernel.stock:
            stock = STOCK[kernel.stock]
            return (
                "reads" if at not in stock.writes else "updates" if at in stock.reads else "writes"
            )
        role = facts.program.params[facts.slot_of(arg)].role
        return "reads" if role == "reader" else "writes" if role == "writer" else "scratch"

    return tuple(use(at, arg) for at, arg in enumerate(call.args))


def written_refs(statement: n.Stmt, kernels: Mapping[str, Kernel], facts: Facts) -> list[n.Ref]:
    if isinstance(statement, n.Copy):
        return [statement.local] if statement.direction == "read" else []
    if isinstance(statement, n.Multicast):
        return list(statement.targets)
    if not isinstance(statement, n.Call):
        return [statement.target] if isinstance(statement, n.Store) else []
    uses = uses_of(statement, kernels[statement.kernel], facts)
    pairs = zip(statement.args, uses, strict=True)
    return [arg for arg, use in pairs if use in ("writes", "updates") and isinstance(arg, n.Ref)]
