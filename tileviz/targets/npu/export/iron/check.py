"""The script's `main`, which runs on seeded inputs and compares with what the simulator got."""

import base64
import hashlib
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tileviz.analysis.event_bound import excess_events
from tileviz.design import Design, Tensor
from tileviz.findings import errors
from tileviz.ir.python_source import (
    INDENT,
    WIDTH,
    Code,
    Names,
    assign,
    call,
    function,
    literal,
    numbers,
    paragraphs,
)
from tileviz.layout import DTYPES, Array, DType, Shape, is_float
from tileviz.sim import Engine, Inputs, Run, complete
from tileviz.sim.inputs import fits_with_data
from tileviz.targets.npu import NPUS
from tileviz.targets.npu.export.iron.syntax import device_class, numpy_type
from tileviz.targets.npu.export.lowering import Lowered, memories

SEED = 0
# Inputs are whole numbers below the first limit that runs, because data may be used as an index.
_LIMITS = (1000, 4, 2)
_LARGEST_FLOAT = 8  # small enough that sums of products stay exact
_FLOAT_DIVISOR = 16

_BLOCK = '"V9"'  # on the host, a block float is nine plain bytes
_LISTED = 64  # an output of up to this many elements is written out
_TOLERANCES = {"bfloat16": 0.05, "float16": 0.01, "float32": 1e-4, "float64": 1e-9}
_FRACTION_BITS = {"bfloat16": 7, "float16": 10, "float32": 23, "float64": 52}

HELPERS = {
    "digest": [
        "def digest(values):",
        '    exact = values if values.dtype.kind in "iu" else values.astype(np.float64) + 0.0',
        "    return hashlib.sha256(exact.tobytes()).hexdigest()",
    ],
    "unpack": [
        "def unpack(text, dtype):",
        "    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype)",
    ],
}


class Draw(NamedTuple):
    """The arguments of `randint`."""

    low: int
    high: int
    shape: Shape
    dtype: DType


class Trial:
    """A simulation of a whole design on the script's inputs."""

    def __init__(self, design: Design, launches: Sequence[Lowered]) -> None:
        self.design = design = design if design.launches else launches[0].with_cascades
        self.is_exact = all(lowered.is_exact for lowered in launches)
        # Whole numbers would saturate a network's exponentials, and magnify each rounding.
        self.divisor = _FLOAT_DIVISOR if any(worker.vectorize for worker in design.workers) else 1
        self.filled, self.drained = set[str](), set[str]()
        for lowered in launches:
            self.filled |= lowered.moved("fill") - self.drained
            self.drained |= lowered.moved("drain")
        scratch = {tensor.name for tensor in design.tensors if tensor.role == "scratch"}
        self.filled, self.drained = self.filled - scratch, self.drained - scratch
        fits = fits_with_data(design)
        for limit in _LIMITS:
            self._limit = limit
            self._inputs = self._values() if fits else {}
            self.run = _simulated(design, self._inputs)
            codes = {finding.code for finding in errors(self.run.findings)}
            if not fits or codes.isdisjoint(["bounds", "limit"]):
                break

    def draw(self, tensor: Tensor) -> Draw:
        """Return how the values of an input tensor are drawn."""
        shape, dtype = tensor.type.shape, tensor.type.dtype
        if dtype == "bfp16":
            return Draw(0, 256, (tensor.type.nbytes,), "uint8")
        high = min(self._limit, 1 + (_LARGEST_FLOAT if is_float(dtype) else np.iinfo(dtype).max))
        is_signed = self._limit == _LIMITS[0] and not dtype.startswith("uint")
        return Draw(1 - high if is_signed else 0, high, shape, "int8" if is_float(dtype) else dtype)

    def cycles_of(self, design: Design) -> int | None:
        inputs = {t.name: self._inputs[t.name] for t in design.tensors if t.name in self._inputs}
        run = _simulated(design, inputs, data=False)
        return run.cycles if run.ok else None

    def _values(self) -> dict[str, Array]:
        """Return the seeded inputs. NumPy promises never to change what RandomState gives."""
        random, values = np.random.RandomState(SEED), {}
        for tensor in (each for each in self.design.tensors if each.role != "scratch"):
            values[tensor.name] = array = np.zeros(tensor.type.shape, DTYPES[tensor.type.dtype])
            if tensor.name in self.filled:
                low, high, shape, dtype = self.draw(tensor)
                drawn = random.randint(low, high, shape, DTYPES[dtype])
                is_opaque = tensor.type.dtype == "bfp16"
                drawn = drawn / self.divisor if is_float(tensor.type.dtype) else drawn
                array[...] = drawn.view(array.dtype).reshape(array.shape) if is_opaque else drawn
        return values


def _simulated(design: Design, inputs: Inputs, *, data: bool = True) -> Run:
    """Return one run of a design from a fresh chip, or the findings that stop it."""
    target = NPUS[design.target]
    loaded = target.load(design)
    if loaded.machine is None or errors(loaded.findings):
        return loaded
    if excess := excess_events(loaded.design, loaded.machine):
        return replace(loaded, findings=(excess,))
    outcome = complete(Engine(loaded.machine, data=data).call(inputs))
    run = Run.of(loaded.design, loaded.machine, outcome)
    return replace(run, findings=run.findings + target.diagnose(run)) if run.ok else run


class Check:
    def __init__(self, trial: Trial) -> None:
        self.trial, self.design, self.run = trial, trial.design, trial.run
        self.constants: list[Code] = []

    def main(
        self, launches: Mapping[str, Lowered], variables: Mapping[str, str], names: Names
    ) -> list[Code]:
        """Return the function that makes the tensors, runs each launch in turn, and checks."""
        random, tensors = names("random"), self.design.tensors
        setup: list[Code] = [f"iron.set_current_device({device_class(self.design.target)}())"]
        if self.trial.filled:
            setup.append(f"{random} = np.random.RandomState({SEED})")
        setup += [assign(variables[t.name], self._tensor(t, random, names)) for t in tensors]
        runs = [
            call(name, *(variables[tensor.name] for tensor in lowered.design.tensors))
            for name, lowered in launches.items()
        ]
        return function("main", [], paragraphs(setup, runs, self._verdict(variables, names)))

    def _tensor(self, tensor: Tensor, random: str, names: Names) -> Code:
        shape, dtype = tensor.stored.shape, tensor.type.dtype
        host_type = _BLOCK if dtype == "bfp16" else numpy_type(dtype)
        if tensor.initial:
            constant = np.frombuffer(tensor.initial, np.uint8)
            packed = self._packed(names(f"{tensor.name}_values".upper()), constant)
            return _on_host(f"unpack({packed}, {host_type}).reshape({tensor.type.shape})", tensor)
        if tensor.name not in self.trial.filled:
            if dtype == "bfp16":
                return call("iron.tensor", f"np.zeros({shape}, {_BLOCK})", dtype=_BLOCK)
            return call("iron.zeros", str(shape), dtype=host_type)
        draw = self.trial.draw(tensor)
        values = f"{random}.randint({draw.low}, {draw.high}, {draw.shape}, np.{draw.dtype})"
        if dtype == "bfp16":
            values += f".view({_BLOCK}).reshape({shape})"
        elif dtype != draw.dtype:
            values = values if self.trial.divisor == 1 else f"({values} / {self.trial.divisor})"
            values += f".astype({host_type})"
        return _on_host(values, tensor)

    def _verdict(self, variables: Mapping[str, str], names: Names) -> list[Code]:
        if not self.run.ok:
            codes = ", ".join(dict.fromkeys(finding.code for finding in errors(self.run.findings)))
            return [f'print("NOT CHECKED: tileviz could not simulate this design ({codes}).")']
        drained = (t for t in self.design.tensors if t.name in self.trial.drained)
        outputs = [tensor for tensor in drained if self.run.defined(tensor.name).any()]
        if not outputs:
            return ['print("NOT CHECKED: no output of this design has a defined value.")']
        local = names("actual"), names("expected")
        checks: list[Code] = []
        for tensor in outputs:
            checks += self._compare(tensor, variables[tensor.name], *local, names)
        return [*checks, 'print("PASS!")']

    def _compare(
        self, tensor: Tensor, name: str, actual: str, expected: str, names: Names
    ) -> Iterator[Code]:
        defined = self.run.defined(tensor.name).ravel()
        dtype = tensor.type.dtype
        values = self.run[tensor.name].ravel()[defined].astype(DTYPES[dtype])
        inside = ", ".join(f"{part.start or ''}:{part.stop}" for part in tensor.interior)
        yield f"{actual} = {name}.numpy(){inside and f'[{inside}]'}.ravel()"
        if not defined.all():
            mask = self._packed(names(f"{name}_defined".upper()), defined)
            yield f"{actual} = {actual}[unpack({mask}, np.bool_)]  # nothing writes the others"
        if dtype == "bfp16":
            values, dtype = values.view(np.uint8), "uint8"
            yield f"{actual} = {actual}.view(np.uint8)"
        is_exact = not is_float(dtype) or (self.trial.is_exact and _is_whole(values, dtype))
        if values.size > _LISTED and is_exact:
            exact = values if not is_float(dtype) else values.astype(np.float64) + 0.0
            yield f'{expected} = "{hashlib.sha256(exact.tobytes()).hexdigest()}"'
            test = f"digest({actual}) != {expected}"
        elif not is_float(dtype):
            yield assign(expected, numbers(values))
            test = f"not np.array_equal({actual}, {expected})"
        else:
            if values.size > _LISTED:
                packed = self._packed(names(f"{name}_expected".upper()), values)
                yield f"{expected} = unpack({packed}, {numpy_type(dtype)}).astype(float)"
            else:
                yield assign(expected, numbers(values))
            test = f"not np.allclose({actual}.astype(float), {expected}, {self._tolerance(values)})"
        yield f"if {test}:"
        yield f"{INDENT}sys.exit({literal(f'FAIL! {name} is not what tileviz simulated.')})"

    def _tolerance(self, values: Array) -> str:
        """Return the tolerance of the design's coarsest float, with atol from a typical value."""
        relative = max(_TOLERANCES.get(part.type.dtype, 0) for part in memories(self.design))
        sizes = np.abs(values.astype(np.float64))
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        absolute = relative * (np.median(sizes) if sizes.size else 0)
        return f"rtol={relative:g}, atol={absolute:.2g}, equal_nan=True"

    def _packed(self, name: str, values: Array) -> str:
        text = base64.b64encode(zlib.compress(values.tobytes())).decode()
        rows = (text[first : first + WIDTH] for first in range(0, len(text), WIDTH))
        self.constants += [f'{name} = """', *rows, '"""']
        return name


def _on_host(values: str, tensor: Tensor) -> Code:
    """Return IRON's tensor of some values, with the padding that the transfers expect."""
    dtype = tensor.type.dtype
    padded = call("np.pad", values, str(tensor.padding)) if tensor.padding else values
    return call("iron.tensor", padded, dtype=_BLOCK if dtype == "bfp16" else numpy_type(dtype))


def _is_whole(values: Array, dtype: str) -> bool:
    """Return whether floats are whole numbers, and too small to have been rounded."""
    wide = values.astype(np.float64)
    return bool(np.all((wide == np.rint(wide)) & (np.abs(wide) < 2 ** _FRACTION_BITS[dtype])))
