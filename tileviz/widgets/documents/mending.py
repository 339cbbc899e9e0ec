"""Applies a repair to a Document, and keeps what the user has dragged and typed."""

import ast
from contextlib import suppress
from dataclasses import replace

from tileviz.design import Design, Worker, edits
from tileviz.findings import DesignError
from tileviz.ir import Program
from tileviz.ir.nodes import Release
from tileviz.ir.walk import statements
from tileviz.widgets.documents.body import typed_body, with_text
from tileviz.widgets.documents.document import Document, Typed


def mended(document: Document, repaired: Design) -> Document:
    # Nodes may have been dragged since the repair was tried.
    for node in document.design.nodes:
        if node.name in repaired.by_name:
            repaired = edits.update(repaired, node.name, position=node.position)
    result = document.holding(repaired)
    if document.recipe and repaired.origin and repaired.origin != document.design.origin:
        result = replace(result, recipe=document.recipe.following(repaired))
    for old in document.design.workers:
        typed, new = typed_body(document, old), repaired.by_name.get(old.name)
        if typed and isinstance(new, Worker) and new.program != old.program:
            with suppress(DesignError):
                retyped = with_text(result, new, _with_releases(typed, new.program))
                # Only the design that was tried is known to work.
                result = retyped if retyped.design == repaired else result
    return result


def _with_releases(typed: Typed, program: Program) -> str:
    """Writes each release that `program` adds at the end of the block that acquires."""
    known = {id(step) for step in statements(typed.program.body)}
    added = [s for s in statements(program.body) if isinstance(s, Release) and id(s) not in known]
    blocks = [
        block
        for node in ast.walk(ast.parse(typed.text))
        for block in (getattr(node, "body", None), getattr(node, "orelse", None))
        if isinstance(block, list)
    ]
    lines = typed.text.split("\n")
    for release in added:
        call = f"{release.port}.release({release.count if release.count > 1 else ''})"
        for block in blocks:
            if any(step.lineno == release.source.line for step in block):
                lines[block[-1].end_lineno - 1] += f"\n{' ' * block[0].col_offset}{call}"
    return "\n".join(lines)
