"""Whatever the program and its trip counts, what is inserted makes it sequential."""

import numpy as np
import pytest
from msgspec.structs import replace

import tileviz as tv
from tests.targets.coproc.programs import (
    BUFFERS,
    SIZES,
    arrays_for,
    assert_sound,
    compiled,
    outline,
    random_program,
    run_of,
)
from tileviz.design.files import dumps, loads
from tileviz.ir import nodes
from tileviz.ir.walk import rewrite

ARRAYS = arrays_for(BUFFERS)


@pytest.mark.parametrize("rich", [False, True])
@pytest.mark.parametrize("first", range(0, 20, 10))
def test_compiled_programs_have_no_finding_and_the_sequential_values(first, rich):
    for seed in range(first, first + 10):
        program, shapes = random_program(seed, rich=rich), set()
        for n in SIZES:
            run = assert_sound(program, ARRAYS, n)
            shapes.add(
                tuple(
                    word.partition("(")[0] if word[0] in "rw" else word
                    for word in outline(run.design)
                )
            )
        assert len(shapes) == 1, "what is inserted depends on a trip count"
        assert run_of(run.design, ARRAYS, data=False).cycles == run.cycles


@pytest.mark.parametrize("seed", range(12))
def test_a_compiled_program_saves_and_prints_as_a_manual_kernel(seed):
    design = compiled(random_program(seed, rich=True), ARRAYS, 3)
    assert loads(dumps(design)) == design
    names = {"tv": tv, "np": np}
    exec(tv.emit(design, "program"), names)
    again = tv.compile(tv.kernel(names["body"]), *ARRAYS.values(), target="coproc", sync="manual")
    assert outline(again) == outline(design)
    assert run_of(again, ARRAYS).findings == ()


@pytest.mark.parametrize(
    ("is_dropped", "codes"),
    [
        (lambda s: isinstance(s, nodes.Sync), {"race", "unfinished"}),
        (lambda s: isinstance(s, nodes.Token), {"race"}),
        (lambda s: isinstance(s, nodes.Token) and s.action == "push", {"deadlock", "race"}),
        (lambda s: isinstance(s, nodes.CacheBarrier) and s.kind == "read", {"race"}),
        (lambda s: isinstance(s, nodes.CacheBarrier) and s.kind == "write", {"race"}),
    ],
)
def test_each_kind_of_insertion_is_missed_when_it_is_dropped(is_dropped, codes):
    found = set()
    for seed in range(25):
        design = compiled(random_program(seed, rich=False), ARRAYS, 3)
        program = design.sequence.program
        body = rewrite(program.body, lambda s: [] if is_dropped(s) else [s])
        sequence = replace(design.sequence, program=replace(program, body=body))
        found |= {f.code for f in run_of(replace(design, sequence=sequence), ARRAYS).findings}
    assert found and found <= codes
