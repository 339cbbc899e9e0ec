"""Prints a design that is one program as its kernel, and the call that compiles it."""

from collections.abc import Container, Mapping

import numpy as np
from msgspec.structs import replace

from tileviz.compiler import Options, TracedKernel
from tileviz.design import Design
from tileviz.findings import unsupported
from tileviz.ir import nodes as n
from tileviz.ir import to_python
from tileviz.ir.naming import fresh_identifier
from tileviz.ir.printer import printed_lines
from tileviz.ir.python_source import (
    Code,
    Group,
    assign,
    call,
    indented,
    literal,
    numbers,
    paragraphs,
    prefixed,
    render,
)
from tileviz.layout import Array, ArrayType
from tileviz.machine.parameters import spelled
from tileviz.targets import TARGETS, compiled, target_named


def target_code(target: str) -> Code:
    """Return a stock chip's name, or the call that makes a changed chip."""
    if target not in TARGETS or not (parameters := TARGETS[target].chip.parameters).changes:
        return literal(target)
    changes = {name: spelled(value) for name, value in parameters.changes.items()}
    return call("tv.chip", literal(parameters.stock_name), **changes)


def write_compiling(design: Design) -> str:
    kernel, options = _recipe(design)
    program, results = kernel.program, results_of(design)
    name = fresh_identifier(program.name, {"design", "replace"})
    named = kernel._replace(program=replace(program, name=name))
    text = function_text(named, results) if results else _kernel_text(named)
    definition: list[Code] = [*text.splitlines()]
    chosen = options._replace(mapping=None)._asdict().items()
    stated = {key: literal(value) for key, value in chosen if value != getattr(Options(), key)}
    stated |= {"mapping": _mapping(options.mapping)} if options.mapping else {}
    given = (type for tensor, type in kernel.tensors.items() if tensor not in results)
    arrays = (call("np.empty", *_described(type)) for type in given)
    compiling = call("tv.compile", name, *arrays, target=target_code(design.target), **stated)
    imports = ["import numpy as np", "import tileviz as tv"]
    if design.name != program.name:
        imports.append("from msgspec.structs import replace")
        compiling = call("replace", compiling, name=literal(design.name))
    return render(paragraphs(imports, definition, [assign("design", compiling)], gap=2))


def results_of(design: Design) -> set[str]:
    """Return the tensors that a compiled function returns. A kernel returns none."""
    is_function = design.origin and design.origin.is_function
    return {each.name for each in design.tensors if is_function and each.role == "output"}


def function_text(kernel: TracedKernel, results: Container[str]) -> str:
    """Return a traced NumPy function as one that returns some of its tensors."""
    program = kernel.program
    params = dict(zip(kernel.tensors, program.params, strict=False))
    given = tuple(param for name, param in params.items() if name not in results)
    made = {n.Ref(param.name): name for name, param in params.items() if name in results}
    body, returned = [], {}
    for text, step in printed_lines(program)[1:]:
        if isinstance(step, n.Store) and step.target in made:
            returned[made[step.target]] = text.partition(" = ")[2]
        else:
            body.append(text)
    entries = ", ".join(f"{name!r}: {value}" for name, value in returned.items())
    result = returned["out"] if [*returned] == ["out"] else f"{{{entries}}}"
    return render([*_opening(kernel, given), *body, f"    return {result}"])


def _kernel_text(kernel: TracedKernel) -> str:
    program = kernel.program
    opening = _opening(kernel, program.params[: len(kernel.tensors)])
    return render(["@tv.kernel", *opening, *to_python(program).splitlines()[1:]])


def _opening(kernel: TracedKernel, given: tuple[n.Param, ...]) -> list[Code]:
    """Return a function's first line, and the lines that declare its scratch and its windows."""
    program = kernel.program
    header = to_python(replace(program, params=given, body=())).splitlines()[0]
    scratch = (
        assign(param.name, call("tv.local", *_described(type), literal(param.name)))
        for param, type in zip(program.params[len(kernel.tensors) :], kernel.scratch, strict=False)
    )
    # The body prints windows as plain slices, so their shapes are stated first.
    windows = (
        call(f"{param}.window", literal(sides), literal((0,) * len(sides)))
        for param, sides in kernel.windows.items()
        if n.Param(param, "buffer") in program.params  # a file may hold any text here
    )
    return [header, *indented([*scratch, *windows])]


def _recipe(design: Design) -> tuple[TracedKernel, Options]:
    """Return the kernel, and the fewest options that compile it to the design again."""
    if design.origin:
        kernel = TracedKernel.of(design)
        full = target_named(design.target).options_of(design)
        tries = [full._replace(tile=None, cores=None), full._replace(cores=None), full]
        if design.origin.schedule:
            tries += (each._replace(fuse=False) for each in tries[::2])
        for options in tries:
            again = compiled(kernel, design.target, options)
            if replace(again, name=design.name, origin=design.origin) == design:
                return kernel, options
    raise unsupported(
        f"'{design.name}' was changed after it was compiled, or has a schedule of its own, so no "
        "kernel makes it. Use the format 'program', or save it as a design file."
    )


def _described(type: ArrayType) -> tuple[Code, Code]:
    return literal(type.shape), literal(type.dtype)


def _mapping(mapping: Mapping[str, Array]) -> Code:
    """Return each tensor's tiles as one for each block, repeated along every axis to its size."""
    entries = []
    for name, tiles in mapping.items():
        starts = [_block_starts(tiles, axis) for axis in range(tiles.ndim)]
        code: Code = call("np.array", numbers(tiles[np.ix_(*starts)]))
        for axis, firsts in enumerate(starts):
            sizes = np.diff(firsts, append=tiles.shape[axis])
            times = numbers(sizes) if np.ptp(sizes) else str(sizes[0])
            code = call("np.repeat", code, times, str(axis))
        entries.append(prefixed(f"{literal(name)}: ", code))
    return Group("{", tuple(entries), "}")


def _block_starts(tiles: Array, axis: int) -> Array:
    rows = np.moveaxis(tiles, axis, 0).reshape(tiles.shape[axis], -1)
    return np.flatnonzero(np.diff(rows, axis=0, prepend=-1).any(axis=1))
