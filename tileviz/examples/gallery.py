"""The gallery: every example, with inputs to try it on and the answer according to NumPy."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from tileviz import scripting, targets
from tileviz.compiler import KernelFunction
from tileviz.design import Design
from tileviz.examples import basics, dataflows, images, ipu, kernels, matrices, queues, references
from tileviz.examples.gemm import whole_array_gemm
from tileviz.examples.multicast import multicast_matmul
from tileviz.layout import DTYPES, Array, ArrayType, is_float

# Quoted, because naming np.random loads it, and that would slow down `import tileviz`.
Sampler = Callable[["np.random.Generator", ArrayType], Array]
Reference = Callable[..., dict[str, Array]]


@dataclass(frozen=True)
class Example:
    """A design of the gallery, with inputs to try it on and its outputs according to NumPy.

    `make()` gives the design, and `reference(**inputs())` its outputs by name.
    """

    name: str
    title: str
    target: str
    make: Callable[[], Design]
    reference: Reference
    samplers: Mapping[str, Sampler] = field(default_factory=dict)  # where noise would not do
    kernel: KernelFunction | None = None  # what `make` compiles

    def inputs(self, seed: int | None = 0) -> dict[str, Array]:
        """Return random inputs to try the design on."""
        chance = np.random.default_rng(seed)
        return {
            tensor.name: self.samplers.get(tensor.name, _noise)(chance, tensor.type)
            for tensor in self.make().tensors
            if tensor.role == "input"
        }


def _compiled(
    name: str,
    title: str,
    target: str,
    kernel: KernelFunction,
    arguments: Sequence[object],
    reference: Reference,
    options: Mapping[str, Any] = {},
    **samplers: Sampler,
) -> Example:
    make = partial(scripting.compile, kernel, *arguments, target=target, **options)
    return Example(name, title, target, make, reference, samplers, kernel)


def _like(*shape: int, dtype: str = "float32") -> Array:
    """Return an array of a shape and a type, with no memory behind it."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def _noise(chance: "np.random.Generator", type: ArrayType) -> Array:
    """Return floats from 0 to 1, any bytes, or signed integers small enough to multiply."""
    dtype = DTYPES[type.dtype]
    if is_float(type.dtype):
        return chance.random(type.shape).astype(dtype)
    reach = 1000 if dtype.itemsize > 2 else 100
    low, high = {"i": (-reach, reach), "b": (0, 2)}.get(dtype.kind, (0, 256))
    return chance.integers(low, high, type.shape).astype(dtype)


def _below(limit: int) -> Sampler:
    """Return a sampler of indices into an axis of that length."""
    return lambda chance, type: chance.integers(limit, size=type.shape).astype(DTYPES[type.dtype])


_PHOTO: dict[str, Sampler] = {"photo": lambda *_: images.photograph()}

_EXAMPLES = (
    Example("split_join", "Split and join", "npu1", basics.split_join, lambda a: {"c": a + 1}),
    Example(
        "posterise",
        "Posterise a photograph",
        "npu1",
        images.posterise,
        lambda photo: {"poster": photo // 64 * 85},
        _PHOTO,
    ),
    Example(
        "vertical_edges",
        "Edges, with a sliding window",
        "npu1",
        images.vertical_edges,
        references.vertical_edges,
        _PHOTO,
    ),
    Example("blur", "A 3×3 blur, in two passes", "npu1", images.blur, references.blur, _PHOTO),
    Example(
        "pipeline",
        "A pipeline of four stages",
        "npu1",
        partial(basics.pipeline, stages=4, objects=32),
        lambda a: {"c": a + 4},
    ),
    Example(
        "running_total",
        "Running total, with feedback",
        "npu1",
        basics.running_total,
        lambda a: {"c": a.cumsum(axis=0)},
    ),
    Example(
        "dma_transpose", "Transpose by DMA", "npu1", matrices.dma_transpose, lambda a: {"c": a.T}
    ),
    Example(
        "tree_maximum",
        "Maxima, by a tree of workers",
        "npu1",
        matrices.tree_maximum,
        lambda a: {"c": a.max(axis=1)},
    ),
    Example(
        "whole_array_gemm",
        "Matrix product on 16 cores",
        "npu1",
        whole_array_gemm,
        lambda A, B: {"C": references.product(A, B)},
    ),
    Example(
        "dense_layer",
        "A dense layer with ReLU",
        "npu2",
        matrices.dense_layer,
        lambda x, weights: {"y": np.maximum(references.product(x, weights), 0)},
    ),
    _compiled(
        "npu_softmax",
        "Softmax, compiled",
        "npu2",
        kernels.softmax,
        [_like(128, 64)] * 2,
        references.softmax,
    ),
    Example(
        "multicast_matmul",
        "A product by multicast, written by hand",
        "wormhole",
        partial(multicast_matmul, 128, 128, 128),
        lambda A, B: {"C": (A.astype("f4") @ B.astype("f4")).astype(A.dtype)},
    ),
    Example(
        "systolic_array",
        "A systolic array",
        "mesh",
        dataflows.systolic_array,
        lambda a, b: {"c": references.product(a, b)},
    ),
    Example(
        "output_stationary",
        "An output-stationary product",
        "mesh",
        dataflows.output_stationary,
        references.layer,
    ),
    Example(
        "weight_stationary",
        "A weight-stationary product",
        "mesh",
        dataflows.weight_stationary,
        references.layer,
    ),
    Example(
        "convolution_layer",
        "A convolution layer",
        "mesh",
        dataflows.convolution_layer,
        references.convolution,
    ),
    _compiled(
        "tiled_matmul",
        "Matrix product in 32×32 tiles",
        "wormhole",
        kernels.matmul,
        [_like(128, 128)] * 3,
        lambda a, b: {"out": a @ b},
        {"vectorize": False},
    ),
    _compiled(
        "softmax",
        "Softmax of each row",
        "wormhole",
        kernels.softmax,
        [_like(256, 100)] * 2,
        references.softmax,
    ),
    _compiled(
        "stencil",
        "A five-point stencil",
        "wormhole",
        kernels.stencil,
        [_like(100, 130)] * 2,
        lambda a: {"out": references.stencil(a)},
    ),
    _compiled(
        "embedding",
        "Embedding lookup",
        "sparsecore",
        kernels.embedding,
        [_like(500, 32), _like(256, dtype="int32"), _like(256, 32)],
        lambda table, ids: {"out": table[ids]},
        ids=_below(500),
    ),
    _compiled(
        "embedding_bag",
        "Sum of a bag of rows",
        "sparsecore",
        kernels.embedding_bag,
        [_like(4096, 32), _like(128, 4, dtype="int32"), _like(128, 32)],
        lambda table, ids: {"out": table[ids].sum(axis=1)},
        ids=_below(4096),
    ),
    _compiled(
        "row_sum",
        "Sum of each row",
        "sparsecore",
        kernels.row_sum,
        [_like(256, 200), _like(256)],
        lambda a: {"out": a.sum(axis=1)},
    ),
    _compiled(
        "taking_turns",
        "Host and queue take turns",
        "coproc",
        queues.staged,
        [_like(5, dtype="int32"), 4],
        references.taking_turns,
    ),
    Example(
        "queued_matmul",
        "Matrix product on three queues",
        "coproc",
        queues.queued_matmul,
        lambda a, b: {"out": references.product(a, b)},
    ),
    Example(
        "halo_stencil",
        "A stencil with halo exchange",
        "ipu",
        ipu.halo_stencil,
        lambda a: {"a": references.stencil(a, times=10)},
    ),
    Example(
        "tree_reduction",
        "A sum over 1,472 tiles",
        "ipu",
        ipu.tree_reduction,
        lambda a: {"total": a.sum().reshape(1)},
    ),
    Example("unbalanced", "An unbalanced mapping", "ipu", ipu.unbalanced, references.lower_sums),
    Example("balanced", "The same, balanced", "ipu", ipu.balanced, references.lower_sums),
    Example(
        "dynamic_lookup",
        "Dynamic lookup",
        "ipu",
        ipu.dynamic_lookup,
        lambda data, row, offset: {"result": data[row[0], offset[0] :][:3]},
        {"row": _below(1471), "offset": _below(14)},
    ),
)

# A target's name begins with its folder's, so this needs none of them to be loaded.
_FAMILIES = tuple(each.name for each in pkgutil.iter_modules(targets.__path__) if each.ispkg)
GALLERY: Mapping[str, Example] = {
    example.name: example for example in _EXAMPLES if example.target.startswith(_FAMILIES)
}
