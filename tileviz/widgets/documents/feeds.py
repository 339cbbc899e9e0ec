"""Where the values of each input come from."""

import functools
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from tileviz import examples
from tileviz.design import Design, Tensor
from tileviz.examples.images import PHOTOGRAPH_SHAPE
from tileviz.findings import DesignError, refusal
from tileviz.layout import DTYPES, Array, ArrayType, as_dtype, as_shape
from tileviz.layout.arrays import is_float
from tileviz.sim import Inputs, ramp
from tileviz.sim.inputs import fits_with_data

MADE_UP = RAMP, RANDOM, PHOTOGRAPH = "Ramp", "Random", "Photograph"

_PHOTOGRAPH_TYPE = ArrayType(PHOTOGRAPH_SHAPE, "uint8")
_photograph = functools.cache(examples.photograph)


@dataclass(frozen=True, eq=False)
class Feeds:
    given: Mapping[str, Array] = field(default_factory=dict)  # from Python, by name
    brought: Mapping[str, Array] = field(default_factory=dict)  # since then, by source
    chosen: Mapping[str, str] = field(default_factory=dict)  # by tensor

    @classmethod
    def of(cls, inputs: Inputs) -> "Feeds":
        """Keeps copies, so that a later cell cannot change what the Studio shows."""
        if not isinstance(inputs, Mapping) or not all(isinstance(key, str) for key in inputs):
            raise refusal('Give the inputs by name, as in tv.Studio(design, {"a": a}).')
        given = {}
        for name, values in inputs.items():
            try:
                given[name] = np.array(values, ndmin=1)
                as_dtype(given[name].dtype)
            except (ValueError, DesignError):
                raise refusal(f"Input '{name}' must be a rectangular array of numbers.") from None
        return cls(given)

    def __eq__(self, other: object) -> bool:
        """No array here ever changes, so an array equals only itself."""
        return isinstance(other, Feeds) and self._identity == other._identity

    @property
    def choices(self) -> list[str]:
        return [*MADE_UP, *self._arrays]

    def source(self, tensor: Tensor) -> str:
        if tensor.name in self.chosen:
            return self.chosen[tensor.name]
        if tensor.name in self.given:
            return _label(tensor.name)
        return _made_up(tensor)

    def type_of(self, source: str) -> ArrayType | None:
        """None for a source that suits any type."""
        if (array := self._arrays.get(source)) is not None:
            return ArrayType(as_shape(array.shape), as_dtype(array.dtype))
        return _PHOTOGRAPH_TYPE if source == PHOTOGRAPH else None

    def choose(self, tensor: str, source: str) -> "Feeds":
        return replace(self, chosen={**self.chosen, tensor: source})

    def bringing(self, source: str, array: Array) -> "Feeds":
        return replace(self, brought={**self.brought, source: array})

    def borrowing(self, name: str, other: "Feeds", tensor: Tensor) -> "Feeds":
        """The input `name` gets what `tensor` has in `other`."""
        source = other.source(tensor)
        lent = source in other._arrays and source not in self._arrays
        return (self.bringing(source, other._arrays[source]) if lent else self).choose(name, source)

    def fitted(self, design: Design) -> "Feeds":
        """An input whose values have another shape gets a ramp."""
        feeds = self.within(design)
        for tensor in design.tensors:
            own = self.type_of(self.source(tensor))
            if own and own.shape != tensor.type.shape:
                feeds = feeds.choose(tensor.name, RAMP)
        return feeds

    def within(self, design: Design) -> "Feeds":
        """Forgets the choices for tensors that are gone."""
        return replace(self, chosen={k: v for k, v in self.chosen.items() if k in design.by_name})

    def carried_over(self, old: Design, new: Design) -> "Feeds":
        """A tensor that keeps its name and type keeps its source."""
        types = {tensor.name: tensor.type for tensor in old.tensors}
        same = {tensor.name for tensor in new.tensors if types.get(tensor.name) == tensor.type}
        return replace(self, chosen={k: v for k, v in self.chosen.items() if k in same})

    def made_up(self, design: Design, samples: Mapping[str, Array]) -> "Feeds":
        """For an example, which the user's arrays are not meant for."""
        chosen = {t.name: RANDOM if is_float(t.type.dtype) else _made_up(t) for t in design.tensors}
        feeds = replace(self, chosen=chosen)
        for name, array in samples.items():
            if chosen.get(name, PHOTOGRAPH) != PHOTOGRAPH:
                feeds = feeds.bringing(source := f"Example: {name}", array).choose(name, source)
        return feeds

    def unused(self, design: Design) -> list[tuple[str, ArrayType]]:
        """The arrays from Python that could be new inputs."""
        used = {self.source(tensor) for tensor in design.tensors}
        free = (n for n in self.given if n not in design.by_name and _label(n) not in used)
        return [(name, type) for name in free if (type := self.type_of(_label(name)))]

    def values(self, design: Design) -> dict[str, Array]:
        """Nothing for tensors too large to run, which the simulator then reports."""
        if not fits_with_data(design):
            return {}
        fed = (t for t in design.tensors if t.role == "input" or self.source(t) in self._arrays)
        return {tensor.name: self.values_of(tensor) for tensor in fed}

    def values_of(self, tensor: Tensor) -> Array:
        source, shape, dtype = self.source(tensor), tensor.type.shape, tensor.type.dtype
        if source == PHOTOGRAPH:
            return _photograph()
        if source not in (RAMP, RANDOM):
            return self._arrays[source]
        if source == RAMP or dtype == "bfp16":
            return ramp(tensor.type)
        random = np.random.default_rng(zlib.crc32(tensor.name.encode()))
        if is_float(dtype):
            return random.normal(size=shape).astype(DTYPES[dtype])
        return random.integers(0, 2 if dtype == "bool" else 100, shape).astype(DTYPES[dtype])

    @property
    def _arrays(self) -> dict[str, Array]:
        return {_label(name): array for name, array in self.given.items()} | {**self.brought}

    @property
    def _identity(self) -> object:
        return self.chosen, {source: id(array) for source, array in self._arrays.items()}


def _made_up(tensor: Tensor) -> str:
    return PHOTOGRAPH if tensor.type == _PHOTOGRAPH_TYPE else RAMP


def _label(name: str) -> str:
    return f"Python: {name}"
