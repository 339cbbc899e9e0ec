"""Ready-made designs. Their source is meant to be read."""

from tileviz.examples import kernels as kernels
from tileviz.examples.basics import pipeline, running_total, split_join
from tileviz.examples.gemm import whole_array_gemm
from tileviz.examples.images import photograph, posterise, vertical_edges

__all__ = [
    "photograph",
    "pipeline",
    "posterise",
    "running_total",
    "split_join",
    "vertical_edges",
    "whole_array_gemm",
]
