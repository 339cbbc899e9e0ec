"""Finds the statement that an actor is at."""

from tileviz.findings import NOWHERE, Source
from tileviz.ir import nodes as n
from tileviz.ir.walk import statements
from tileviz.machine import HOST, Processor
from tileviz.sim.assembly import Assembly


def statement_at(assembly: Assembly, actor: int, line: int) -> tuple[int | None, Source]:
    """The position and the user's line of the statement behind a line of generated code."""
    processor = assembly.machine.actors[actor]
    if isinstance(processor, Processor) and processor.node in assembly.compiled:
        return _located(assembly, actor, assembly.compiled[processor.node][1].statement_at[line])
    return None, NOWHERE


def stopped_at(assembly: Assembly, actor: int) -> tuple[int | None, Source]:
    """Likewise for an actor that waits."""
    if assembly.coprocessor and actor != HOST:
        return _located(assembly, actor, assembly.coprocessor.doing.get(actor))
    return statement_at(assembly, actor, assembly.frame_of(actor).f_lineno)


def program_of(assembly: Assembly, actor: int) -> n.Program:
    """A queue's statements are among the host's."""
    processor = assembly.machine.actors[HOST if assembly.coprocessor else actor]
    assert isinstance(processor, Processor)
    return processor.program


def _located(assembly: Assembly, actor: int, position: int | None) -> tuple[int | None, Source]:
    if position is None:
        return None, NOWHERE
    return position, list(statements(program_of(assembly, actor).body))[position].source
