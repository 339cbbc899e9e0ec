"""Calls a kernel's NumPy model, and follows undefined values through it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from tileviz.layout import Array
from tileviz.sim.faults import Fault

# What a model may do with an argument: a scratch buffer might be read, written or both.
Use = Literal["reads", "writes", "updates", "scratch"]

_WORD = 4


class Callee(NamedTuple):
    name: str
    function: Callable[..., object]
    uses: tuple[Use, ...]

    def tracked(self, args: Sequence[Any], masks: Sequence[Any]) -> None:
        """Calls the model once, and updates the masks of what it wrote.

        Its inside is opaque, so one undefined element read makes all that it writes undefined.
        """
        operands = list(zip(args, masks, self.uses, strict=True))
        tainted = any(np.any(mask) for _, mask, use in operands if use in ("reads", "updates"))
        before = [
            np.copy(arg) if use in ("writes", "scratch") else None for arg, _, use in operands
        ]
        for arg, mask, use in operands:
            if use == "writes":
                np.copyto(arg, _noise(arg), where=mask)
        result = self.function(*args)
        for (arg, mask, use), old in zip(operands, before, strict=True):
            if use == "updates":
                mask[...] = tainted
            elif use == "scratch":
                mask[...] = tainted and (mask.any() or np.asarray(old).tobytes() != arg.tobytes())
            elif use == "writes":
                untouched = _still_noise(arg, mask)
                if untouched.all() and isinstance(result, np.ndarray):
                    text = f"calls '{self.name}', which returns its result. Store it: out[:] = ..."
                    raise Fault("structure", text)
                np.copyto(arg, np.asarray(old), where=untouched)
                mask[...] = untouched | tainted


def _noise(like: Array) -> Array:
    return _random_bytes(like.nbytes).view(like.dtype).reshape(like.shape)


@functools.lru_cache(maxsize=32)
def _random_bytes(count: int) -> Array:
    # A multiplicative hash: importing numpy.random would cost more than most runs.
    mixed = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
    return np.array(mixed >> np.uint64(56), np.uint8)


def _still_noise(arg: Array, unset: Array) -> Array:
    """The undefined elements that a model left alone. A byte may match by chance; a word won't."""
    same = np.frombuffer(arg.tobytes(), np.uint8) == _random_bytes(arg.nbytes)
    elements = same.reshape(-1, arg.itemsize).all(axis=1) & unset.ravel()
    group = max(_WORD // arg.itemsize, 1)
    words = np.pad(elements, (0, -arg.size % group)).reshape(-1, group).all(axis=1)
    return np.repeat(words, group)[: arg.size].reshape(arg.shape)
