"""The interface of a model that runs a kernel's own source, where others only imitate it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

# Given a call's arguments, copies of them and `high`, it runs on the copies and leaves the static
# variables as they were. The memory around the arrays holds very high or very low values.
Trial = Callable[[Sequence[Any], Sequence[Any], bool], None]


class CoreFunctions(NamedTuple):
    """A kernel's entry points on one core."""

    call: Callable[..., object]
    trial: Trial


class CompiledModel(ABC):
    @abstractmethod
    def __call__(self, *args: Any) -> None:
        """Run the kernel on arrays and numbers, outside any core."""

    @abstractmethod
    def on_core(self, statics: dict[object, Any]) -> CoreFunctions:
        """Return the kernel for a core that keeps the static variables of its code in `statics`."""
