"""Ready-made designs. Their source is meant to be read."""

from tileviz.examples import kernels as kernels
from tileviz.examples.basics import pipeline, running_total, split_join
from tileviz.examples.gallery import GALLERY, Example
from tileviz.examples.gemm import whole_array_gemm
from tileviz.examples.images import blur, photograph, posterise, vertical_edges
from tileviz.examples.matrices import dense_layer, dma_transpose, tree_maximum

__all__ = [
    "GALLERY",
    "Example",
    "blur",
    "dense_layer",
    "dma_transpose",
    "photograph",
    "pipeline",
    "posterise",
    "running_total",
    "split_join",
    "tree_maximum",
    "vertical_edges",
    "whole_array_gemm",
]
