"""`@tv.kernel`: a function over whole tensors, written one element or one window at a time."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from tileviz.compiler.nests import Typed
from tileviz.design import Design, Tensor
from tileviz.design.model import Padding
from tileviz.findings import NOWHERE, Source, refusal
from tileviz.ir import Program
from tileviz.ir import nodes as n
from tileviz.ir.interpreter import evaluate
from tileviz.ir.tracer import argument_names, definition, function_name, require_no_result
from tileviz.ir.tracer.recorder import Recorder, tracing
from tileviz.ir.tracer.values import Value, View, as_expr, compute
from tileviz.ir.verify import verify
from tileviz.ir.walk import statements, touched
from tileviz.layout import DTYPES, ArrayType, Shape, ShapeLike, as_dtype, as_shape

DAMAGED = "The design's origin does not match its kernel. Compile the kernel again."
INSTEAD_OF_RANGE = (
    "Python's range repeats its body for each element. Loop with tv.grid over steps that are "
    "independent, and with tv.range over steps in order."
)


class TracedKernel(NamedTuple):
    """A kernel's Program, with the types of the arguments that it was traced on."""

    program: Program
    tensors: Mapping[str, ArrayType]  # by the user's names, in the order of the parameters
    windows: Mapping[str, Shape]  # by parameter
    source: Source = NOWHERE
    scratch: tuple[ArrayType, ...] = ()  # of the parameters that `tv.local` added
    constants: Mapping[str, Any] = {}  # the other arguments of its trace; a design lacks them
    is_function: bool = False  # whether it is a NumPy function, with no decorator
    private: frozenset[str] = frozenset()  # the tensors of which each step has a part to itself
    padding: Mapping[str, Padding] = {}  # that other parts of a design store its tensors with

    @classmethod
    def of(cls, design: Design) -> "TracedKernel":
        """Return the kernel that a design was compiled from."""
        origin = design.origin
        if origin is None:
            raise refusal(
                f"'{design.name}' has no kernel behind it: it was drawn or built, or edited after "
                "it was compiled. Use a design straight from tv.compile.",
                "unsupported",
            )
        tensors = {
            tensor.name: ArrayType(tensor.type.shape, tensor.host_dtype or tensor.type.dtype)
            for tensor in design.tensors
            if tensor.role != "scratch"
        }
        if len(origin.program.params) != len(tensors) + len(origin.scratch):
            raise refusal(DAMAGED)
        source = design.tensors[0].source if tensors else NOWHERE
        kernel = cls(origin.program, tensors, dict(origin.windows), source, origin.scratch)
        verify(kernel.program, kernel.types)
        return kernel._replace(is_function=origin.is_function)

    @property
    def types(self) -> tuple[ArrayType, ...]:
        """The shapes that the Program may reach: a last window overhangs its tensor."""
        reached, types = [], (*self.tensors.values(), *self.scratch)
        for param, type in zip(self.program.params, types, strict=False):
            sides = zip(type.shape, self.windows.get(param.name, type.shape), strict=True)
            reached.append(
                ArrayType(tuple(size + -size % side for size, side in sides), type.dtype)
            )
        return tuple(reached)

    @property
    def typed(self) -> Typed:
        return Typed(self.program, self.types)

    def declared(self) -> tuple[Tensor, ...]:
        """Return its tensors as a design has them. An input is read before it is written."""
        roles: dict[str | int, Literal["input", "output"]] = {}
        for statement in statements(self.program.body):
            for ref in touched(statement, writes=False):
                roles.setdefault(ref.base, "input")
            for ref in touched(statement, writes=True):
                roles.setdefault(ref.base, "output")
        unused: Literal["input", "output"] = "input" if self.is_function else "output"
        return tuple(
            Tensor(name, type, roles.get(param.name, unused), source=self.source).with_padding(
                self.padding.get(name, ())
            )
            for param, (name, type) in zip(self.program.params, self.tensors.items(), strict=False)
            if name not in self.private
        )


class KernelRecorder(Recorder):
    """A recorder with a low limit, so that a kernel that lacks its tv.grid is told at once."""

    instead_of_unrolling = INSTEAD_OF_RANGE
    largest_table = 2**26

    def __init__(self) -> None:
        super().__init__()
        self.windows: dict[str, Shape] = {}
        self.arguments: dict[str, Value] = {}  # the stand-in for each tensor, by its parameter

    def most_statements(self) -> int:
        return 20_000 if self.has_blocks else 2_000


class KernelFunction:
    """A function that `tv.compile` takes. Called on arrays, it runs the reference evaluator."""

    recorder = KernelRecorder

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function
        self.constants: dict[str, Any] = {}  # of its latest trace, for the Studio to trace again
        functools.update_wrapper(self, function)

    def trace(self, /, *args: Any, **named: Any) -> TracedKernel:
        """Trace the function. An argument with a shape is a tensor, and any other a constant."""
        name, tensors = function_name(self.function), {}
        bound = self._bind(args, named)
        wishes = argument_names(self.function, len(bound.args), bound.kwargs)
        recorder = self.recorder()
        with recorder:

            def stand_in(wish: str, arg: Any) -> Any:
                if isinstance(arg, list):
                    raise refusal(
                        f"'{wish}' is a list, which has no type. Pass a NumPy array, or a tuple "
                        "if it is a constant."
                    )
                if isinstance(arg, np.ndarray) and not arg.shape:
                    raise refusal(
                        f"'{wish}' has no axes. Pass a number, or an array of shape (1,)."
                    )
                if not _is_tensor(arg):
                    return arg
                tensors[wish] = type = ArrayType(as_shape(arg.shape), as_dtype(arg.dtype))
                param = recorder.declare(wish, "buffer", type)
                return recorder.arguments.setdefault(param, self.stand_in(param, recorder))

            by_position = list(map(stand_in, wishes, bound.args))
            by_name = {wish: stand_in(wish, arg) for wish, arg in bound.kwargs.items()}
            if not tensors:
                raise refusal(
                    f"{name} was given no array. Pass NumPy arrays of the shapes and types to "
                    "compile for, such as np.empty((64, 64), np.float32)."
                )
            given = list(recorder.params)
            result = self.function(*by_position, **by_name)
            inner = list(recorder.params)[len(given) :]
            self.store(result, recorder, tensors)
        # Scratch parameters come last.
        for param in inner:
            recorder.params[param] = recorder.params.pop(param)
        constants = {key: arg for key, arg in bound.arguments.items() if not _is_tensor(arg)}
        self.constants = constants
        source = definition(self.function)
        types = [ArrayType(t.shape, as_dtype(t.dtype)) for _, t in recorder.params.values() if t]
        scratch = tuple(types[len(tensors) :])
        fields = tensors, recorder.windows, source, scratch, constants
        return TracedKernel(recorder.program(name), *fields)

    def stand_in(self, param: str, recorder: KernelRecorder) -> Value:
        """Return what the function is given in place of a tensor."""
        return TensorView(param, recorder.windows)

    def store(self, result: Any, recorder: KernelRecorder, tensors: dict[str, ArrayType]) -> None:
        """Deal with what the function returned."""
        require_no_result(function_name(self.function), result)

    def __call__(self, /, *args: Any, **named: Any) -> None:
        if isinstance(recorder := tracing(), KernelRecorder):
            self._inline(recorder, self._bind(args, named))
            return
        kernel, bound = self.trace(*args, **named), self._bind(args, named)
        arrays = list(filter(_is_tensor, (*bound.args, *bound.kwargs.values())))
        arrays += [np.zeros(type.shape, DTYPES[type.dtype]) for type in kernel.scratch]
        padded = {
            param.name: np.pad(array, [(0, int(n)) for n in np.subtract(type.shape, array.shape)])
            for param, type, array in zip(kernel.program.params, kernel.types, arrays, strict=True)
        }
        evaluate(kernel.program, kernel.types, padded)
        written = {s.target.base for s in statements(kernel.program.body) if isinstance(s, n.Store)}
        for array, (name, result) in zip(arrays, padded.items(), strict=True):
            if name in written:
                array[...] = result[tuple(map(slice, array.shape))]

    def _inline(self, recorder: KernelRecorder, bound: inspect.BoundArguments) -> None:
        """Trace a call from a function or another kernel. A computed array is put in memory."""
        name, copies = function_name(self.function), dict[str, tuple[str, Any]]()

        def in_memory(wish: str, arg: Any) -> Any:
            if isinstance(arg, View) or not _is_tensor(arg):
                return arg
            if same := next((p for p, (_, other) in copies.items() if other is arg), None):
                return TensorView(same, recorder.windows)
            type = ArrayType(as_shape(arg.shape), as_dtype(arg.dtype))
            copies[param := recorder.declare(wish, "buffer", type)] = wish, arg
            recorder.add(n.Store(_elements(param, arg.shape), as_expr(arg)))
            return TensorView(param, recorder.windows)

        wishes = argument_names(self.function, len(bound.args), bound.kwargs)
        by_position = list(map(in_memory, wishes, bound.args))
        by_name = {wish: in_memory(wish, arg) for wish, arg in bound.kwargs.items()}
        block: Any = recorder.block
        first = len(block)
        require_no_result(name, self.function(*by_position, **by_name))
        written = {s.target.base for s in statements(block[first:]) if isinstance(s, n.Store)}
        for param, (wish, arg) in copies.items():
            if param in written and not isinstance(arg, Value):
                raise refusal(
                    f"{name} writes '{wish}', and was given a NumPy array for it, which a compiled "
                    "function cannot change. Make it from an argument, as in np.empty_like(x) or "
                    "np.empty_like(x, shape=...)."
                )
            if param in written:
                arg[...] = compute(_elements(param, arg.shape))

    def _bind(self, args: Sequence[Any], named: Mapping[str, Any]) -> inspect.BoundArguments:
        signature = inspect.signature(self.function)
        try:
            return signature.bind(*args, **named)
        except TypeError as problem:
            raise refusal(f"{function_name(self.function)}{signature}: {problem}.") from None


def _elements(param: str, shape: Shape) -> n.Ref:
    """Return a reference to all of a tensor, without the overhang of any last window."""
    return n.Ref(param, tuple(n.Slice(size=size) for size in shape))


def _is_tensor(arg: Any) -> bool:
    return bool(getattr(arg, "shape", ()))


def kernel(function: Callable[..., object]) -> KernelFunction:
    """Mark a function over whole tensors for `tv.compile`. It loops with `tv.grid` and `tv.range`.

    Args:
        function: It takes tensors and constants, and writes its results into the tensors.

    Example:
        >>> @tv.kernel
        ... def double(a, out):
        ...     for i in tv.grid(len(a)):
        ...         out[i] = 2 * a[i]
        >>> out = np.zeros(3, np.int32)
        >>> double(np.arange(3, dtype=np.int32), out)
        >>> out.tolist()
        [0, 2, 4]
    """
    return KernelFunction(function)


class TensorView(View):
    def __init__(self, name: str, windows: dict[str, Shape]) -> None:
        super().__init__(n.Ref(name))
        self._name, self._windows = name, windows

    def window(self, shape: ShapeLike, index: Any) -> View:
        """Return block number `index` of the blocks of `shape` that cover the tensor.

        Where the last block overhangs, it reads as undefined, and writes to it are dropped.
        """
        sides, blocks = as_shape(shape), index if isinstance(index, tuple | list) else (index,)
        if not len(sides) == len(blocks) == self.ndim:
            raise refusal(f"A window of '{self._name}' needs {self.ndim} sides and block indices.")
        if self._windows.setdefault(self._name, sides) != sides:
            raise refusal(f"All windows of '{self._name}' must have one shape.", "unsupported")
        starts = (as_expr(block * side) for block, side in zip(blocks, sides, strict=True))
        return View(n.Ref(self._name, tuple(map(n.Slice, starts, sides))))
