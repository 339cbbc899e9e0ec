"""What the outputs should be, and how a run compares with that."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tileviz.explore import wrong_elements
from tileviz.findings import DesignError
from tileviz.layout import Array, is_float
from tileviz.sim import Run
from tileviz.widgets.documents import notebook
from tileviz.widgets.documents.texts import blaming_the_text, evaluated

FUNCTION = "the reference function"


class Comparison(NamedTuple):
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

    def text(self, output: str) -> str:
        return self.typed.get(output, FUNCTION if self.function else "")

    def typing(self, output: str, text: str) -> "Reference":
        return replace(self, typed={**self.typed, output: text})

    def compare(self, run: Run) -> Iterator[Comparison]:
        """The function may also name a tensor that is updated in place."""
        outputs = [tensor.name for tensor in run.design.tensors if tensor.role == "output"]
        outputs = outputs or [tensor.name for tensor in run.design.tensors]

        def inputs() -> dict[str, Array]:
            return {name: np.array(values) for name, values in run.inputs.items()}

        @functools.cache
        def answers() -> Mapping[str, Any]:
            return _by_name(_called(self.function, inputs()), outputs) if self.function else {}

        for tensor in run.design.tensors:
            name, text = tensor.name, self.text(tensor.name)
            try:
                with blaming_the_text():
                    if not text or (text == FUNCTION and name not in answers()):
                        continue
                    scope = notebook.variables() | inputs()
                    expected = answers()[name] if text == FUNCTION else evaluated(text, scope)
                    comparison = _compared(run, name, np.asarray(expected))
            except DesignError as failure:
                if name not in outputs:
                    continue
                text = f"The reference for '{name}' failed. {failure.findings[0].message}"
                comparison = Comparison(name, text)
            yield comparison


def _called(function: Callable[..., Any], inputs: Mapping[str, Array]) -> Any:
    """By name if its parameters are named after inputs, and otherwise in their order."""
    names = inspect.signature(function).parameters.keys()
    if names <= inputs.keys():
        return function(**{name: inputs[name] for name in names})
    return function(*inputs.values())


def _by_name(result: Any, outputs: list[str]) -> Mapping[str, Any]:
    if isinstance(result, Mapping):
        return result
    return dict(zip(outputs, result if isinstance(result, tuple) else [result], strict=False))


def _compared(run: Run, output: str, given: Array) -> Comparison:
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
    return Comparison(output, complaint, expected, wrong)
