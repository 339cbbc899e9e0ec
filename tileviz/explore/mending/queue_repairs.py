"""The repair for synchronisation that was written by hand: leave it to the compiler."""

from collections.abc import Iterator

from msgspec.structs import replace

from tileviz.compiler import Options, TracedKernel
from tileviz.explore.mending.proposals import Ladder, Proposal
from tileviz.findings import Finding, errors
from tileviz.ir.nodes import Token
from tileviz.ir.walk import rewrite
from tileviz.sim import Run
from tileviz.targets import compiled


def for_queues(run: Run, finding: Finding) -> Iterator[Ladder]:
    """It mends everything at once, so it is offered for the first error alone."""
    if run.design.origin and run.design.origin.manual and finding == errors(run.findings)[0]:
        yield _left_to_the_compiler(run)


def _left_to_the_compiler(run: Run) -> Ladder:
    kernel = TracedKernel.of(run.design)
    body = rewrite(kernel.program.body, lambda each: [] if isinstance(each, Token) else [each])
    has_tokens = body != kernel.program.body
    kernel = kernel._replace(program=replace(kernel.program, body=body))
    change = "remove the pushes and pops, and " * has_tokens + 'compile without `sync="manual"`'
    design = compiled(kernel, run.design.target, Options())
    yield Proposal(
        "Let the compiler insert what is missing.", design, kernel.source, change, change
    )
