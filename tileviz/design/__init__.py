"""Designs: the model, the builder, edits and the file format."""

from tileviz.design.builder import Builder
from tileviz.design.files import load, save
from tileviz.design.model import (
    Barrier,
    Buffer,
    Design,
    End,
    Fifo,
    Link,
    Origin,
    Sequence,
    Tensor,
    Worker,
)

__all__ = [
    "Barrier",
    "Buffer",
    "Builder",
    "Design",
    "End",
    "Fifo",
    "Link",
    "Origin",
    "Sequence",
    "Tensor",
    "Worker",
    "load",
    "save",
]
