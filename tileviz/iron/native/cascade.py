"""Runs a compiled kernel that uses the cascade, with the words of a call as further arguments."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tileviz.findings import refusal
from tileviz.iron.native.compiled import Compiled
from tileviz.kernels.compiled import CompiledModel, CoreFunctions
from tileviz.layout import Array, ArrayType, is_float
from tileviz.targets.npu.cascades import WORD_BYTES

LANES = WORD_BYTES // 4  # of int32
_FLOATS = {"float32": "float", "float64": "double"}
_WORDS = ArrayType((1, LANES), "int32")


class Traffic(NamedTuple):
    """How much one call takes from the cascade and puts on it."""

    reads: int = 0
    writes: int = 0


def with_entries(kernel: Compiled, users: Iterable[Compiled]) -> Compiled:
    """Return a kernel whose source can attach a cascade to each of `users`, which it defines.

    Kernels share their static variables only if their sources are equal, with these entries.
    """
    entries = sorted(set(map(_entry, users)))
    text = "\n".join([kernel.text, "#include <tileviz/cascade.h>", *entries])
    return dataclasses.replace(kernel, text=text)


def _entry(kernel: Compiled) -> str:
    types = list(map(_c_type, kernel.parameters))
    names = [f"tileviz_{at}" for at in range(len(types))]
    declared = "".join(f"{type} {name}, " for type, name in zip(types, names, strict=True))
    return (
        f'extern "C" void {_entry_name(kernel)}({declared}char *in, char *out, int *counts) {{\n'
        "  tileviz::AttachedCascade tileviz_cascade(in, out, counts);\n"
        f"  void (*volatile tileviz_kernel)() = reinterpret_cast<void (*)()>({kernel.symbol});\n"
        f"  reinterpret_cast<void (*)({', '.join(types)})>(tileviz_kernel)({', '.join(names)});\n"
        "}"
    )


def _entry_name(kernel: Compiled) -> str:
    return f"{kernel.symbol}_on_cascade"


def _c_type(type: ArrayType) -> str:
    if type.shape:
        return "void *"
    whole = "uint16" if is_float(type.dtype) else type.dtype.replace("bool", "uint8")
    return _FLOATS.get(type.dtype, f"tileviz::Passed<{whole}_t>")


@dataclasses.dataclass(frozen=True)
class OnCascade(CompiledModel):
    """A kernel that takes its own arguments, then the objects to read, then those to write."""

    kernel: Compiled  # with its entry
    objects_read: int = 0

    def __call__(self, *args: Any) -> None:
        self.on_core({}).call(*args)

    def traffic(self, args: Sequence[Any]) -> Traffic:
        """Return the words that a call on a new core moves, if all that it reads is zeros."""
        packed = self._packed(args)
        self._entry.on_core({}).call(*packed)
        return Traffic(*map(int, packed[-1]))

    def on_core(self, statics: dict[object, Any]) -> CoreFunctions:
        entry = self._entry.on_core(statics)

        def call(*args: Any) -> None:
            packed = self._packed(args)
            expected = Traffic(*packed[-1])
            entry.call(*packed)
            if (moved := Traffic(*packed[-1])) != expected:
                raise refusal(
                    f"Kernel '{self.kernel.symbol}' reads {moved.reads:,} and writes "
                    f"{moved.writes:,} words of the cascade, where a trial read {expected.reads:,} "
                    f"and wrote {expected.writes:,}. tileviz does not simulate counts that depend "
                    "on a kernel's data or its earlier calls.",
                    "unsupported",
                )
            self._unpack(packed, args)

        def trial(args: Sequence[Any], copies: Sequence[Any], high: bool) -> None:
            entry.trial(self._packed(args), packed := self._packed(copies), high)
            self._unpack(packed, copies)

        return CoreFunctions(call, trial)

    @property
    def _entry(self) -> Compiled:
        parameters = (*self.kernel.parameters, _WORDS, _WORDS, ArrayType((2,), "int32"))
        symbol = _entry_name(self.kernel)
        return dataclasses.replace(self.kernel, symbol=symbol, parameters=parameters)

    def _sides(self, args: Sequence[Any]) -> tuple[Sequence[Array], Sequence[Array]]:
        objects = args[len(self.kernel.parameters) :]
        return objects[: self.objects_read], objects[self.objects_read :]

    def _packed(self, args: Sequence[Any]) -> list[Any]:
        """Return the entry's arguments. Each array of words has a spare one, so none is empty."""
        sides = [
            np.concatenate([*side, np.zeros((1, LANES), np.int32)]) for side in self._sides(args)
        ]
        counts = np.array([len(side) - 1 for side in sides], np.int32)
        return [*args[: len(self.kernel.parameters)], *sides, counts]

    def _unpack(self, packed: Sequence[Any], args: Sequence[Any]) -> None:
        for at, written in enumerate(self._sides(args)[1]):
            written[:] = packed[-2][at * len(written) :][: len(written)]
