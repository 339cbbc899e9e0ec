"""What the outputs should be, and how a run compares with that."""

import ast
import functools
import inspect
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from tileviz import examples
from tileviz.design import Design, Tensor
from tileviz.design.annotations import Expected
from tileviz.explore import wrong_elements
from tileviz.findings import DesignError
from tileviz.layout import Array, is_float
from tileviz.sim import Run
from tileviz.widgets.documents import notebook
from tileviz.widgets.documents.document import Document
from tileviz.widgets.documents.inputs import with_tensors
from tileviz.widgets.documents.recipe import constants_of
from tileviz.widgets.documents.texts import blaming_the_text, evaluated
from tileviz.widgets.documents.trust import rewritten, signed

FUNCTION = "the reference function"
EXAMPLES = {example.title: example for example in examples.GALLERY.values()}


class ReferenceCheck(NamedTuple):
    """Of one output. Without `expected`, the reference itself has failed."""

    tensor: str
    complaint: str  # empty if all is right
    expected: Array | None = None
    wrong: Array | None = None


@dataclass(frozen=True)
class Reference:
    """A function of the inputs for every output, and typed expressions that take its place."""

    function: Callable[..., Any] | None = None
    typed: Mapping[str, str] = field(default_factory=dict)  # by output; empty for no reference
    constants: Mapping[str, Any] = field(default_factory=dict)  # of the design's kernel

    @classmethod
    def of(cls, document: Document, *, without: Container[str] = ()) -> "Reference":
        """Return a document's references, but for those of the tensors in `without`."""
        design = document.design
        function = document.function if design.settings.uses_function else None
        if not function and (example := EXAMPLES.get(design.settings.example)):
            function = example.reference
        typed = {
            tensor.name: "" if tensor.name in without else tensor.expected.text
            for tensor in design.tensors
            if tensor.expected.text or tensor.expected.disabled
        }
        return cls(function, typed, constants_of(design.recipe))

    def text(self, output: str) -> str:
        return self.typed.get(output, FUNCTION if self.function else "")

    def compare(self, run: Run) -> Iterator[ReferenceCheck]:
        """Compare each output of a run, and any tensor updated in place that has a reference."""
        tensors = [tensor for tensor in run.design.tensors if tensor.role != "scratch"]
        outputs = [tensor.name for tensor in tensors if tensor.role == "output"]
        outputs = outputs or [tensor.name for tensor in tensors]

        def inputs() -> dict[str, Array]:
            return {name: np.array(values) for name, values in run.inputs.items()}

        @functools.cache
        def answers() -> Mapping[str, Any]:
            if self.function is None:
                return {}
            return _by_name(_called(self.function, inputs(), self.constants), outputs, run.design)

        for tensor in tensors:
            name, text = tensor.name, self.text(tensor.name)
            try:
                with blaming_the_text():
                    if not text or (text == FUNCTION and name not in answers()):
                        continue
                    scope = {**notebook.variables(), **self.constants, **inputs()}
                    expected = answers()[name] if text == FUNCTION else evaluated(text, scope)
                    comparison = _compared(run, name, np.asarray(expected))
            except DesignError as failure:
                if name not in outputs:
                    continue
                text = f"The reference for '{name}' failed. {failure.findings[0].message}"
                comparison = ReferenceCheck(name, text)
            yield comparison


def expecting(tensor: Tensor, text: str) -> Tensor:
    """Return a tensor with what the user typed as its reference. An empty text means none."""
    expected = Expected() if text == FUNCTION else signed(Expected(text, disabled=not text))
    return replace(tensor, expected=expected)


def with_name_changed(design: Design, old: str, new: str) -> Design:
    """Make the typed references follow an input to its new name."""

    def following(tensor: Tensor) -> Tensor:
        try:
            nodes = ast.walk(ast.parse(tensor.expected.text, mode="eval"))
        except (SyntaxError, ValueError):
            return tensor
        lines = tensor.expected.text.encode().split(b"\n")
        uses = (node for node in nodes if isinstance(node, ast.Name) and node.id == old)
        for use in sorted(uses, key=lambda node: -node.col_offset):
            line = lines[use.lineno - 1]
            lines[use.lineno - 1] = (
                line[: use.col_offset] + new.encode() + line[use.end_col_offset :]
            )
        return replace(tensor, expected=rewritten(tensor.expected, b"\n".join(lines).decode()))

    return with_tensors(design, following) if new.isidentifier() else design


def _called(
    function: Callable[..., Any], inputs: Mapping[str, Array], constants: Mapping[str, Any]
) -> Any:
    """Call by name if the parameters name inputs or constants, and otherwise in order."""
    names, known = inspect.signature(function).parameters.keys(), {**constants, **inputs}
    if names <= known.keys():
        return function(**{name: known[name] for name in names})
    return function(*inputs.values())


def _by_name(result: Any, outputs: list[str], design: Design) -> Mapping[str, Any]:
    if not isinstance(result, Mapping):
        return dict(zip(outputs, result if isinstance(result, tuple) else [result], strict=False))
    # Where outputs have been renamed, the names that are gone stand for the new ones, in order.
    gone = [result[name] for name in result if name not in design.by_name]
    new = [name for name in outputs if name not in result]
    return {**result, **dict(zip(new, gone, strict=True))} if len(new) == len(gone) else result


def _compared(run: Run, output: str, given: Array) -> ReferenceCheck:
    actual, rtol, atol = run[output], 0.0, 0.0
    if is_float(actual.dtype.name):
        # A sum in another order keeps about half of the digits of its largest terms.
        one = np.ones((), actual.dtype)
        rtol = float(np.nextafter(one, one + one) - one) ** 0.5 / 2
        sizes = np.abs(given.astype(float))
        atol = rtol * float(np.mean(sizes, where=np.isfinite(sizes))) if sizes.size else 0
    wrong = wrong_elements(run, output, given, rtol=rtol, atol=atol)
    expected, complaint = given.reshape(wrong.shape), ""
    if wrong.any():
        at = np.unravel_index(wrong.argmax(), wrong.shape)
        value = actual[at] if run.defined(output)[at] else "undefined"
        complaint = (
            f"'{output}' differs from its reference in {wrong.sum():,} of {wrong.size:,} elements. "
            f"The first, {list(map(int, at))}, is {value!s} and should be {expected[at]!s}."
        )
    return ReferenceCheck(output, complaint, expected, wrong)
