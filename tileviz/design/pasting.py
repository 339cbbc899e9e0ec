"""Copies some of a design's nodes into a design."""

import re
from collections.abc import Collection, Container

from msgspec.structs import replace

from tileviz.design import edits
from tileviz.design.model import ANYWHERE, Design, Fifo, Node, Worker
from tileviz.ir.naming import fresh_name, numbered_name
from tileviz.ir.tracing import Traced

_ASIDE = 24  # pixels from a dragged node to its copy


def excerpt(design: Design, names: Collection[str]) -> Design:
    """The named nodes, with what their workers use and the fifos between them."""
    used = {name for worker in design.workers if worker.name in names for name in worker.uses}
    others = (
        part.name
        for part in design.elements
        if not isinstance(part, Fifo) and part.name not in names and part.name not in used
    )
    return edits.remove(replace(design, sequence=None), others)


def paste(design: Design, copied: Design) -> tuple[Design, dict[str, str]]:
    """Also gives the name of each copy. Copies are not pinned, since their tiles are taken."""
    names: dict[str, str] = {}
    for old in list(copied.by_name):
        taken = design.by_name.keys() | copied.by_name.keys()
        names[old] = _name_like(old, taken) if old in design.by_name else old
        copied = edits.rename(copied, old, names[old])
    kernels = {kernel.name: kernel for kernel in copied.kernels}
    for part in copied.elements:
        if isinstance(part, Node) and part.position:
            part = replace(part, position=(part.position[0] + _ASIDE, part.position[1] + _ASIDE))
        if hasattr(part, "tile"):
            part = replace(part, tile=ANYWHERE)
        design = edits.add(design, part)
        if isinstance(part, Worker):
            design = edits.set_body(design, part.name, Traced(part.program, kernels))
    return design, names


def _name_like(name: str, taken: Container[str]) -> str:
    stem = re.sub(r"\d+$", "", name[:180])
    return fresh_name(stem, taken) if stem == name else numbered_name(stem, taken)
