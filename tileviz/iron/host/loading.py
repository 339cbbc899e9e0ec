"""Loads a design onto the simulated chip, and calls it on a host program's buffers."""

import builtins
import fnmatch
import functools
import io
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from tileviz.design import Design
from tileviz.design.sequence import host_sequence
from tileviz.findings import DesignError, error, errors, here
from tileviz.ir import nodes as n
from tileviz.ir.walk import statements
from tileviz.iron.errors import IronRuntimeError, tell
from tileviz.iron.language.devices import bench
from tileviz.layout import DTYPES, Array, ArrayType
from tileviz.scripting import Device
from tileviz.sim import Run

# The buffers that a call takes: those of the declared sizes, larger ones with a warning, or any
# that hold the transfers. The chip itself gets only their addresses.
Sizes = Literal["exact", "doubted", "any"]

_BUILT_FILES = ("*.xclbin", "*inst*.bin", "*inst*.txt", "*inst*.elf")
_NO_INSTRUCTIONS = b"00000000\n" * 4  # whole words, whether it is read as binary or as text


class CallResult(NamedTuple):
    run: Run
    npu_time: int | None  # simulated nanoseconds with the launch; None if it was only checked

    def is_success(self) -> bool:
        return self.run.ok

    def has_trace(self) -> bool:
        return False


class Loaded:
    """A design on the chip. Its cores keep their state from one call to the next."""

    def __init__(self, design: Design, sizes: Sizes) -> None:
        self._device, self._sizes = Device(design), sizes
        sequence = host_sequence(design)
        bound = design.bound(sequence)
        self._directions: dict[str, set[str]] = {}
        for step in statements(sequence.program.body):
            if isinstance(step, n.Transfer) and (tensor := bound[step.tensor]):
                self._directions.setdefault(tensor.name, set()).add(step.direction)

    def __call__(self, buffers: Sequence[Any]) -> CallResult:
        """Run once, on a buffer for each of the design's tensors in turn."""
        given, arrays = {}, {}
        for position, tensor in enumerate(self._device.design.tensors):
            if (name := tensor.name) not in self._directions:
                continue
            if position >= len(buffers):
                raise host_error(
                    f"The design needs a tensor for '{name}', argument {position + 1}."
                )
            given[name] = self._bytes(np.asarray(buffers[position]), name, tensor.type)
            arrays[name] = _as_declared(given[name], tensor.type)
        run = self._device.run(arrays)
        if not run.ok:
            raise DesignError(*errors(run.findings))
        for name, memory in given.items():
            if memory.nbytes < arrays[name].nbytes:
                _require_within(run, name, memory.nbytes // arrays[name].itemsize)
            if "drain" in self._directions[name] and run.tensors is not None:
                memory[:] = np.ravel(run[name]).view(np.uint8)[: memory.size]
        return CallResult(run, round(run.seconds * 1e9) if run.trace else None)

    def _bytes(self, array: Array, name: str, type: ArrayType) -> Array:
        """Return a view of an array's bytes, as far as the design declares them."""
        if self._sizes == "doubted" and array.nbytes > type.nbytes:
            tell(
                f"tensor '{name}' has {array.size:,} elements of {array.dtype}, and the design "
                f"uses only the first {type}. IRON 1.4 refuses that."
            )
        elif (self._sizes != "any" and array.nbytes != type.nbytes) or not array.flags.c_contiguous:
            raise host_error(
                f"Tensor '{name}' has {array.size:,} elements of {array.dtype}, but the design was "
                f"built for {type}. Pass a contiguous tensor of that size, or build it "
                "for this one."
            )
        return array.reshape(-1).view(np.uint8)[: type.nbytes]


def _as_declared(memory: Array, type: ArrayType) -> Array:
    """Return bytes as the declared type, with zeros for any that are lacking."""
    if memory.size < type.nbytes:
        memory = np.pad(memory, (0, type.nbytes - memory.size))
    return memory.view(DTYPES[type.dtype]).reshape(type.shape)


def _require_within(run: Run, tensor: str, size: int) -> None:
    """Refuse a run whose transfers went past the first `size` elements of a tensor."""
    for transfer in run.log.transfers if run.log else ():
        if transfer.tensor == tensor and (reach := transfer.pattern.last + 1) > size:
            message = (
                f"The design moves {reach:,} elements of '{tensor}', and the host's buffer holds "
                f"{size:,}. Give the design and the host program the same sizes."
            )
            raise IronRuntimeError(error("bounds", message, at=here()))


def host_error(message: str) -> IronRuntimeError:
    return IronRuntimeError(error("structure", message, at=here()))


def load_xclbin(path: str | os.PathLike[str]) -> Loaded:
    """Load the design that was given for an xclbin. The longest pattern that matches wins."""
    name = Path(path).as_posix()
    matches = [
        (pattern, design)
        for pattern, design in reversed(bench.xclbins)
        if any(fnmatch.fnmatchcase(name, start + pattern) for start in ("", "*/"))
    ]
    if not matches:
        raise host_error(
            f"No design was given for {name}, and tileviz cannot run a compiled file. Name the "
            'script that builds it, as in --design "design.py -d npu2", or in Python with '
            "tv.iron.loaded."
        )
    _, design = max(matches, key=lambda match: len(match[0]))
    return Loaded(design, "any")


@contextmanager
def built_files() -> Iterator[None]:
    """Make each xclbin or instruction file that is not on disk seem to be, for reading."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        stand_in, exists = Path(folder, "built"), os.path.lexists
        stand_in.write_bytes(_NO_INSTRUCTIONS)

        def redirected(function: Callable[..., Any]) -> Callable[..., Any]:
            @functools.wraps(function)
            def call(*args: Any, **options: Any) -> Any:
                mode = options.get("mode", args[1] if args[1:] else "r")
                if (
                    args
                    and _is_built(args[0])
                    and str(mode).startswith("r")
                    and not exists(args[0])
                ):
                    args = (stand_in, *args[1:])
                return function(*args, **options)

            return call

        readers = (
            (builtins, "open"),
            (io, "open"),
            (os, "stat"),
            (os.path, "exists"),
            (os.path, "isfile"),
        )
        for module, name in readers:
            stack.callback(setattr, module, name, original := getattr(module, name))
            setattr(module, name, redirected(original))
        yield


def _is_built(path: Any) -> bool:
    if not isinstance(path, str | os.PathLike):
        return False
    name = os.path.basename(os.fsdecode(path))
    return any(fnmatch.fnmatch(name, pattern) for pattern in _BUILT_FILES)
