"""A compiled kernel as the block languages see it: whole-block terms, or steps over windows."""

from tileviz.compiler import Schedule
from tileviz.design import Design
from tileviz.emit.refusals import unsupported


def schedule_for(design: Design, language: str, target: str) -> Schedule:
    if design.target != target:
        raise unsupported(
            f"{language} is written from a @tv.kernel that is compiled with target='{target}', "
            f"and this design is for {design.target}."
        )
    return Schedule.of(design)
