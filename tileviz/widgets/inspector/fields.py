"""The inspector's fields, for each part of a design and for the design itself."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, get_args

from msgspec import Struct, structs

from tileviz.compiler import Synchronisation
from tileviz.design import Buffer, Design, Fifo, Link, Tensor, Worker, edits
from tileviz.design.annotations import Code, StoredArray
from tileviz.design.model import ANYWHERE, Element
from tileviz.drawing.text import sides
from tileviz.findings import refusal
from tileviz.kernels import STOCK, Kernel
from tileviz.layout import DTYPES, ArrayType, as_dtype
from tileviz.machine import Machine
from tileviz.machine.parameters import Parameter, spelled
from tileviz.targets import TARGETS
from tileviz.targets.target import InputControl
from tileviz.values import choice_of, values_of
from tileviz.widgets.documents.body import (
    body_text,
    offered_kernels,
    sole_stock,
    tunable_kernels,
    typed_body,
    with_body,
    with_kernel,
    with_stock,
    with_text,
    with_unapplied_text,
)
from tileviz.widgets.documents.compiling import (
    recompiled,
    retargeted,
    with_argument,
    with_options,
    with_unapplied_kernel,
)
from tileviz.widgets.documents.document import Document
from tileviz.widgets.documents.inputs import choices_for, choosing, fitted, own_type, with_tensor
from tileviz.widgets.documents.opening import with_settings
from tileviz.widgets.documents.reference import Reference, expecting, with_name_changed
from tileviz.widgets.documents.switches import with_switched_off
from tileviz.widgets.documents.texts import unapplied
from tileviz.widgets.inspector.parsing import (
    listed,
    read_argument,
    read_count,
    read_name,
    read_number,
    read_offsets,
    read_option,
    read_pin,
    read_shape,
    read_values,
)

AUTOMATIC = "automatic"
CODE_FIELDS = BODY, KERNEL, SHOULD_BE = "Body", "Kernel", "Should be"
PYTHON = "Python body"
ALWAYS_DMA = "always DMA"
_FEW = 16  # elements that can be typed in
_UNRUN = {
    "printed": "This text has not been run here. Compile it to change its shapes.",
    "unverified": "An earlier tileviz saved this text. Compile it to be sure that it runs.",
}
_GIVEN = "as given"
_SWITCH = {None: AUTOMATIC, True: "on", False: "off"}
_COMPUTES = {True: "values and times", False: "times only, faster"}


class FieldView(Struct, omit_defaults=True):
    label: str
    text: str
    choices: Sequence[str] = ()
    hint: str = ""  # what an empty field means
    note: str = ""
    code: bool = False
    errors: Sequence[str] = ()  # why the design does not follow its code
    steps: tuple[str, str] | None = None  # what its minus and plus buttons type
    section: str = ""


class Field(NamedTuple):
    look: FieldView
    change: Callable[[str], Design]
    keep: Callable[[str], Design] | None = None  # stores code without running it


def errors_of(code: Code) -> list[str]:
    return [
        f"Line {each.line}: {each.message}" if each.line else each.message for each in code.errors
    ]


def fields_of(document: Document, element: Element) -> list[Field]:
    design = document.design
    fields = [Field(FieldView("Name", element.name), lambda t: _renamed(design, element, t))]
    if isinstance(element, Worker | Link | Buffer):
        pin = "" if element.tile == ANYWHERE else listed(element.tile)
        look = FieldView("Tile", pin, hint="any; or pin it: 1, 2")
        fields.append(Field(look, _setter(design, element, "tile", read_pin)))
    if isinstance(element, Worker | Link) and design.launches:
        look = FieldView("Launch", element.launch, design.launches)
        fields.append(Field(look, _setter(design, element, "launch", str)))
    if design.is_one_program:
        fields = []  # its names and places come from its kernel
    match element:
        case Tensor() if design.is_one_program and element.role == "output":
            fields.append(_reference_field(document, element))
        case Tensor(role="scratch"):
            pass  # it takes no values, and is no result
        case Tensor(role="input"):
            fields += input_fields(document, element)
        case Tensor():
            fields += [*_type_fields(design, element), _reference_field(document, element)]
        case Fifo():
            fields += _fifo_fields(design, element)
        case Worker():
            fields += _worker_fields(design, element)
        case Link(kind="split" | "join"):
            look = FieldView(
                "Offsets", listed(element.offsets or ()), hint="side by side, in order"
            )
            fields.append(Field(look, _setter(design, element, "offsets", read_offsets)))
    return fields


def _setter(
    design: Design, element: Element, key: str, read: Callable[[str], Any]
) -> Callable[[str], Design]:
    return lambda text: edits.update(design, element.name, **{key: read(text)})


def _renamed(design: Design, element: Element, text: str) -> Design:
    old, new = element.name, read_name(text)
    design = edits.rename(design, old, new)
    if old in (off := design.settings.switched_off):
        design = with_switched_off(design, tuple(new if each == old else each for each in off))
    return with_name_changed(design, old, new) if isinstance(element, Tensor) else design


def _reference_field(document: Document, output: Tensor) -> Field:
    design = document.design
    first = next((each.name for each in design.tensors if each.role == "input"), "a")
    return Field(
        FieldView(
            SHOULD_BE, Reference.of(document).text(output.name), hint=f"NumPy, as in {first} + 1"
        ),
        lambda text: with_tensor(design, expecting(output, text.strip())),
    )


def _type_fields(design: Design, part: Tensor | Fifo) -> Iterator[Field]:
    """Yield Shape and Type. Stating either fixes both, and an empty shape frees both."""
    shape, dtype = structs.astuple(part.type)

    def stated(type: ArrayType) -> Design:
        return edits.update(design, part.name, type=type, inferred=False)

    def reshaped(text: str) -> Design:
        if text.strip():
            return stated(ArrayType(read_shape(text), dtype))
        return edits.update(design, part.name, inferred=True)

    written = sides(shape)
    text, hint = ("", f"{written}, {AUTOMATIC}") if part.inferred else (written, AUTOMATIC)
    yield Field(FieldView("Shape", text, hint=hint), reshaped)
    yield Field(
        FieldView("Type", dtype, list(DTYPES)), lambda t: stated(ArrayType(shape, as_dtype(t)))
    )


def _fifo_fields(design: Design, fifo: Fifo) -> Iterator[Field]:
    yield from _type_fields(design, fifo)
    yield Field(
        FieldView(
            "Depth", str(fifo.depth), steps=(str(max(fifo.depth - 1, 1)), str(fifo.depth + 1))
        ),
        _setter(design, fifo, "depth", lambda text: read_count(text, "depth")),
    )
    if all(isinstance(design.by_name.get(end.node or ""), Worker) for end in fifo.ends):
        look = FieldView(
            "Route", ALWAYS_DMA if fifo.via_dma else AUTOMATIC, [AUTOMATIC, ALWAYS_DMA]
        )
        yield Field(look, _setter(design, fifo, "via_dma", lambda text: text == ALWAYS_DMA))


def _worker_fields(design: Design, worker: Worker) -> Iterator[Field]:
    stock = sole_stock(design, worker)

    def running(choice: str) -> Design:
        if choice != PYTHON:
            return with_stock(design, worker, choice)
        if stock is None:
            return design
        if worker.body.text:  # without its types, it counts as stale and is traced again
            return with_body(design, worker, structs.replace(worker.body, active=True, types=None))
        names = [param.name for param in worker.program.params]
        text = f"def body({', '.join(names)}):\n    {names[-1]}[:] = {names[0]}\n"
        return with_text(design, worker, text)

    formula = (STOCK[stock].function.__doc__ or "") if stock else ""
    choices = [PYTHON, *offered_kernels()]
    yield Field(FieldView("Runs", stock or PYTHON, choices, note=formula), running)
    if stock is None and design.target in TARGETS and TARGETS[design.target].chip.vector_unit.issue:
        look = FieldView("Vectorize", _SWITCH[worker.vectorize], [_SWITCH[False], _SWITCH[True]])
        yield Field(look, _setter(design, worker, "vectorize", lambda text: text == _SWITCH[True]))
    if stock is None:
        errors = errors_of(worker.body) if typed_body(worker) else ()
        yield Field(
            FieldView(BODY, body_text(worker), code=True, errors=errors),
            partial(with_text, design, worker),
            partial(with_unapplied_text, design, worker),
        )
    kernels = tunable_kernels(design, worker)
    for kernel in kernels:
        for option, _ in kernel.options:
            label = f"{kernel.name}.{option}" if len(kernels) > 1 else option
            yield _option_field(design, worker, kernel, option, label)


def _option_field(design: Design, worker: Worker, kernel: Kernel, option: str, label: str) -> Field:
    value = dict(kernel.options)[option]

    def tuned(text: str) -> Design:
        return with_kernel(design, worker, kernel.using(**{option: read_option(text, value)}))

    choices = ["False", "True"] if isinstance(value, bool) else []
    return Field(FieldView(label, str(value), choices), tuned)


def input_fields(document: Document, tensor: Tensor) -> Iterator[Field]:
    design, (shape, dtype) = document.design, structs.astuple(tensor.type)
    choices = choices_for(tensor, document.given)
    yield Field(
        FieldView("Values", choice_of(tensor), list(choices)),
        lambda label: fed(design, tensor, choices[label]),
    )
    if _is_typable(tensor):
        text = ", ".join(map(str, values_of(tensor).flat))
        yield Field(FieldView("Numbers", text), partial(_typed_in, design, tensor))
    yield Field(
        FieldView("Shape", sides(shape)),
        lambda text: _retyped(design, tensor, ArrayType(read_shape(text), dtype)),
    )
    yield Field(
        FieldView("Type", dtype, list(DTYPES)),
        lambda text: _retyped(design, tensor, ArrayType(shape, as_dtype(text))),
    )


def _control_fields(design: Design, control: InputControl) -> Iterator[Field]:
    """Yield the field for one of the target's controls, if its input now holds a valid choice."""
    label, choices = control.label, control.choices
    tensor = edits.find(design, control.tensor, Tensor)
    at = int(values_of(tensor).flat[0]) if _is_typable(tensor) else -1

    def chosen(text: str) -> Design:
        if (number := read_number(text)) not in choices:
            what = control.excluded.get(int(number))
            but = f", but for {what}, {number}" if what else ""
            raise refusal(f"{label} is from {min(choices)} to {max(choices)}{but}.")
        return _typed_in(design, tensor, str(choices.index(int(number))))

    if 0 <= at < len(choices):
        steps = str(choices[max(at - 1, 0)]), str(choices[min(at + 1, len(choices) - 1)])
        yield Field(
            FieldView(label, str(choices[at]), steps=steps, section=control.section), chosen
        )


def fed(design: Design, tensor: Tensor, choice: str | StoredArray) -> Design:
    """Give an input its values, and their type."""
    if tensor.role != "input":
        raise refusal(f"'{tensor.name}' is an output, so it takes no values.")
    tensor = choosing(tensor, choice)
    return _retyped(with_tensor(design, tensor), tensor, own_type(tensor) or tensor.type)


def _retyped(design: Design, tensor: Tensor, type: ArrayType) -> Design:
    """Give an input a type. A kernel is compiled for it."""
    recipe = design.recipe
    arguments = dict(recipe.arguments) if design.origin and recipe.state != "printed" else {}
    if tensor.name in arguments:
        is_same = type == arguments[tensor.name] == tensor.type
        return design if is_same else with_argument(design, tensor.name, type)
    if type == tensor.type:
        return design
    design = edits.update(design, tensor.name, type=type)
    return with_tensor(design, fitted(edits.find(design, tensor.name, Tensor)))


def _is_typable(tensor: Tensor) -> bool:
    stored = tensor.values.stored
    is_few = max(tensor.type.size, (own_type(tensor) or tensor.type).size) <= _FEW
    return is_few and tensor.type.dtype != "bfp16" and (stored is None or bool(stored.data))


def _typed_in(design: Design, tensor: Tensor, text: str) -> Design:
    return fed(design, tensor, StoredArray.of("Typed numbers", read_values(text, tensor.type)))


def design_fields(document: Document, machine: Machine | None) -> Iterator[Field]:
    design, recipe = document.design, document.design.recipe
    yield Field(
        FieldView("Name", design.name), lambda t: structs.replace(design, name=read_name(t))
    )
    targets = sorted(TARGETS, key=lambda name: "_" in name)  # whole chips before parts of one
    yield Field(FieldView("Target", design.target, targets), lambda t: retargeted(design, t))
    yield Field(
        FieldView("Computes", _COMPUTES[document.data], list(_COMPUTES.values())),
        lambda text: with_settings(design, data=text == _COMPUTES[True]),
    )
    for control in TARGETS[design.target].input_controls(design, machine) if machine else ():
        yield from _control_fields(design, control)
    if design.target in TARGETS:
        yield from _chip_fields(design)
    if recipe.text and design.target in TARGETS:
        note = "" if recipe.state == "traced" or recipe.errors else _UNRUN[recipe.state]
        yield Field(
            FieldView(KERNEL, recipe.text, note=note, code=True, errors=errors_of(recipe)),
            lambda text: recompiled(design, unapplied(recipe, text)),
            partial(with_unapplied_kernel, design),
        )
        yield from _option_fields(design)
        if recipe.state != "printed":
            yield from (_argument_field(design, *argument) for argument in recipe.arguments)
        for tensor in (each for each in design.tensors if each.role == "input"):
            look, change, _ = next(input_fields(document, tensor))
            yield Field(
                structs.replace(look, label=f"{tensor.name} gets", section="Values"), change
            )


def _chip_fields(design: Design) -> Iterator[Field]:
    """Yield the chip's parameters. An empty one has the stock chip's value, and shows it."""
    parameters = TARGETS[design.target].chip.parameters

    def changing(stock: Parameter, text: str) -> Design:
        value = read_number(text) if text.strip() else stock.value
        return retargeted(design, parameters.changed({stock.name: value}).name)

    for name, stock in TARGETS[parameters.stock_name].chip.parameters.items():
        text = spelled(parameters[name].value) if name in parameters.changes else ""
        look = FieldView(name, text, hint=spelled(stock.value), note=stock.unit, section="Chip")
        yield Field(look, partial(changing, stock))


def _argument_field(design: Design, name: str, value: ArrayType | str) -> Field:
    return Field(
        FieldView(f"{name}:", str(value), section="Shapes and constants"),
        lambda text: with_argument(design, name, read_argument(text, value)),
    )


def _option_fields(design: Design) -> Iterator[Field]:
    """Yield the compiler's options. An empty one shows what the target chose."""
    options, offered, origin = design.recipe, TARGETS[design.target].options, design.origin

    def choosing(**choice: Any) -> Design:
        return with_options(design, structs.replace(options, **choice))

    def look(label: str, asked: Any, chosen: tuple[int, ...], usual: int = 1) -> FieldView:
        asked = (asked,) if isinstance(asked, int) else asked
        now = asked or chosen or (usual,)
        steps = sides([max(each // 2, 1) for each in now]), sides([each * 2 for each in now])
        hint = f"{sides(chosen)}, auto" if chosen else AUTOMATIC
        return FieldView(label, sides(asked or ()), hint=hint, steps=steps, section="Compiler")

    if "tile" in offered:
        yield Field(
            look("Tile", options.tile, origin.tile if origin else (), usual=32),
            lambda text: choosing(tile=read_shape(text) if text.strip() else None),
        )
    if "cores" in offered:
        yield Field(
            look("Cores", options.cores, (origin.cores,) if origin else ()),
            lambda text: choosing(cores=read_count(text, "count") if text.strip() else None),
        )
    if "depth" in offered:
        steps = str(max(options.depth - 1, 1)), str(options.depth + 1)
        yield Field(
            FieldView("Depth", str(options.depth), steps=steps, section="Compiler"),
            lambda text: choosing(depth=read_count(text, "depth")),
        )

    def switching(option: str, text: str) -> Design:
        return choosing(**{option: next(key for key, each in _SWITCH.items() if each == text)})

    for option in ("fuse", "multicast", "vectorize") if origin and origin.schedule else ():
        if option not in TARGETS[design.target].lacking_options:
            text, choices = _SWITCH[getattr(options, option)], list(_SWITCH.values())
            view = FieldView(option.capitalize(), text, choices, section="Compiler")
            yield Field(view, partial(switching, option))
    if "sync" in offered:
        yield Field(
            FieldView("Sync", options.sync, get_args(Synchronisation), section="Compiler"),
            lambda text: choosing(sync=text),
        )
    if options.mapped:
        yield Field(
            FieldView("Mapping", _GIVEN, [_GIVEN, AUTOMATIC], section="Compiler"),
            lambda text: choosing(mapped=text == _GIVEN),
        )
