"""The one Program of a design for a coprocessor or an IPU, with all its synchronisation."""

from tileviz.design import Design
from tileviz.findings import refusal
from tileviz.ir import to_python


def write(design: Design) -> str:
    if not (design.sequence and design.is_one_program):
        raise refusal(
            f"'{design.name}' is a graph of workers, not one program. Use the format 'python', or "
            "compile a kernel for coproc or ipu.",
            "unsupported",
        )
    return to_python(design.sequence.program)
