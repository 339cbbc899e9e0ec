"""Ready-made designs. Their source is meant to be read."""

from tileviz.examples import functions as functions
from tileviz.examples import kernels as kernels
from tileviz.examples.basics import pipeline, running_total, split_join
from tileviz.examples.dataflows import (
    convolution_layer,
    output_stationary,
    systolic_array,
    weight_stationary,
)
from tileviz.examples.gallery import GALLERY, Example
from tileviz.examples.gemm import whole_array_gemm
from tileviz.examples.images import blur, photograph, posterise, vertical_edges
from tileviz.examples.ipu import balanced, dynamic_lookup, halo_stencil, tree_reduction, unbalanced
from tileviz.examples.matrices import dense_layer, dma_transpose, tree_maximum
from tileviz.examples.multicast import multicast_matmul
from tileviz.examples.queues import queued_matmul, taking_turns

__all__ = [
    "GALLERY",
    "Example",
    "balanced",
    "blur",
    "convolution_layer",
    "dense_layer",
    "dma_transpose",
    "dynamic_lookup",
    "halo_stencil",
    "multicast_matmul",
    "output_stationary",
    "photograph",
    "pipeline",
    "posterise",
    "queued_matmul",
    "running_total",
    "split_join",
    "systolic_array",
    "taking_turns",
    "tree_maximum",
    "tree_reduction",
    "unbalanced",
    "vertical_edges",
    "weight_stationary",
    "whole_array_gemm",
]
