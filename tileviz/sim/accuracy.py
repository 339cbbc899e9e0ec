"""Which of a chip's calibrations applies to a design."""

from collections.abc import Iterator, Sequence

from tileviz.compiler.vectorize import matrix_product
from tileviz.design import Design
from tileviz.ir import nodes as n
from tileviz.ir.facts import facts_of
from tileviz.ir.walk import subtree
from tileviz.kernels import Kernel, zero
from tileviz.kernels.kernel import COUNTED, Doubt
from tileviz.machine.calibration import TRACED, TRACED_MATMUL, VECTORISED, Calibration

_DOUBTS: dict[Doubt, str] = {
    "varying": "varies with its data or numbers",
    "emulated": "is mostly emulated arithmetic, whose cycles are uncalibrated",
}


def label(table: Sequence[Calibration], design: Design) -> str:
    """Return how far to trust a design's times, and name the kernels whose cost is estimated."""
    rows = [row for row in table if not row.when or row.when(design)]
    work = set(_estimated_work(design, any(VECTORISED in row.ops for row in rows)))
    counted = [kernel for kernel in design.kernels if _basis(kernel, design) == COUNTED]
    if not counted:
        return _first_row(rows, work)
    # The estimate's error is the largest, so it stands for the whole design.
    rows.sort(key=lambda row: COUNTED not in row.ops)
    names = ", ".join(kernel.name for kernel in counted)
    doubts = (f"the cost of {k.name} {_DOUBTS[doubt]}" for k in counted for doubt in k.doubts)
    return "; ".join([_first_row(rows, work), f"with an estimated cost for {names}", *doubts])


def _first_row(rows: Sequence[Calibration], work: set[tuple[str, str]]) -> str:
    """Return the first row that applies to some work, and say if none covers a part of it."""
    applying = (row for row in rows if not row.ops or any(row.covers(*each) for each in work))
    first = next(applying, Calibration("uncalibrated"))
    is_covered = all(any(row.covers(*each) for row in rows) for each in work)
    if is_covered or first.error is None:
        return str(first)
    return f"{first}, {'other ' if first.ops else ''}compute uncalibrated"


def _basis(kernel: Kernel, design: Design) -> str:
    """Return where the cycles that a kernel's calls hold are from, or "" if from the user."""
    return "" if kernel.name in design.measured else kernel.costed_as


def _estimated_work(design: Design, has_vectorised: bool) -> Iterator[tuple[str, str]]:
    """Yield what the workers compute at a cost that the user did not state, with its type."""
    kernels = {kernel.name: kernel for kernel in design.kernels}
    for worker in design.workers:
        facts = facts_of(worker.program, design.parameter_types(worker))
        loops = (matrix_product(s, facts) for s in facts.statements if isinstance(s, n.For))
        products = [product.store for product in loops if product]
        vectorised = VECTORISED if worker.vectorize and has_vectorised else ""
        for step in facts.statements:
            if isinstance(step, n.Store | n.Let):
                ops = (node.op for node in subtree(step) if isinstance(node, n.Apply))
                if step in products or "matmul" in ops:
                    yield vectorised or TRACED_MATMUL, facts.type_of(step.value).dtype
                elif isinstance(step, n.Store):
                    yield vectorised or TRACED, facts.type_of(step.target).dtype
            elif isinstance(step, n.Call):
                kernel = kernels[step.kernel]
                name = kernel.stock if step.cycles is None else _basis(kernel, design)
                if name and name != zero.stock:
                    yield name, facts.type_of(step.args[0]).dtype if step.args else ""
