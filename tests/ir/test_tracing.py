import numpy as np
import pytest
from hypothesis import given, settings

import tileviz as tv
from tests.strategies.bodies import SHAPE, random_body
from tests.strategies.graphs import seeds
from tileviz.ir import Slot, to_python, trace
from tileviz.ir.interpreter import evaluate
from tileviz.layout import ArrayType

EIGHT = ArrayType((8,), "uint8")


def traced(function):
    return trace(function, [Slot("buffer", EIGHT)] * 2).program


def retraced(program, types):
    names = {"np": np, "tv": tv}
    exec(to_python(program), names)
    slots = [Slot(param.role, type) for param, type in zip(program.params, types, strict=True)]
    return trace(names[program.name], slots).program


@given(seeds)
@settings(max_examples=200)
def test_a_program_prints_as_python_that_traces_back_to_it(seed):
    body = random_body(seed)
    types = [ArrayType(SHAPE, dtype) for dtype in body.dtypes.values()]
    program = trace(body.traced(), [Slot("buffer", type) for type in types]).program
    assert retraced(program, types) == program


def test_workers_and_host_sequences_print_and_trace_back():
    for design in (tv.examples.whole_array_gemm(), tv.examples.vertical_edges()):
        for owner in filter(None, (*design.workers, design.sequence)):
            assert retraced(owner.program, design.parameter_types(owner)) == owner.program


def test_unusual_constants_print_and_trace_back():
    def body(x, out):
        out[:] = np.where(np.less(3, x), -np.inf, np.nan) * np.float32(-0.0) - (-2) ** x[0]

    types = [ArrayType((8,), "float32")] * 2
    program = trace(body, [Slot("buffer", type) for type in types]).program
    assert retraced(program, types) == program


def test_a_program_reads_as_it_was_written():
    def body(x, out):
        first = x[0]
        x[0] = 9
        for i in tv.range(1, 8):
            out[i] += (x[i - 1] + first) * 2

    assert to_python(traced(body)) == (
        "def body(x, out):\n"
        "    v0 = x[0]\n"
        "    x[0] = 9\n"
        "    for i in tv.range(1, 8):\n"
        "        out[i] = out[i] + (x[i - 1] + v0) * 2\n"
    )


def test_a_long_chain_of_reused_values_stays_small():
    def body(x, out):
        value = x[0]
        for _ in range(500):
            value = value * value + value
        out[0] = value

    arrays = {"x": np.full(8, 3, np.uint8), "out": np.zeros(8, np.uint8)}
    evaluate(traced(body), (EIGHT, EIGHT), arrays)
    expected = 3
    for _ in range(500):
        expected = (expected * expected + expected) % 256
    assert arrays["out"][0] == expected


def python_if(x, out):
    if x[0] > 1:
        out[0] = 1


def python_range(x, out):
    for i in range(x[0]):
        out[i] = 1


def carried_total(x, out):
    total = 0
    for i in tv.range(8):
        total = total + x[i]
        out[i] = total


def escaped_value(x, out):
    for i in tv.range(8):
        last = x[i]
    out[0] = last


def too_large_a_constant(x, out):
    out[:] = x + 300


def mismatched_shapes(x, out):
    out[:4] = x


def past_the_end(x, out):
    out[8] = 0


def untraceable(x, out):
    out[:] = np.sort(x)


@pytest.mark.parametrize(
    ("body", "offset", "words"),
    [
        (python_if, 1, "use `with tv.when"),
        (python_range, 1, "Loop with tv.range"),
        (carried_total, 2, "changes the Python variable 'total'"),
        (escaped_value, 3, "loop or condition that has ended"),
        (too_large_a_constant, 1, "300 does not fit in uint8"),
        (mismatched_shapes, 1, "do not match"),
        (past_the_end, 1, "Index 8 is outside an axis of 8"),
        (untraceable, 1, "np.sort cannot be traced"),
    ],
)
def test_a_slip_is_refused_with_its_line_and_remedy(body, offset, words):
    with pytest.raises(tv.DesignError, match=words) as refusal:
        traced(body)
    (finding,) = refusal.value.findings
    assert (finding.file, finding.line) == (__file__, body.__code__.co_firstlineno + offset)


def test_breaking_out_of_a_traced_loop_is_refused():
    def body(x, out):
        for i in tv.range(8):
            out[i] = 1
            break

    with pytest.raises(tv.DesignError, match="break or return"):
        traced(body)


def test_a_name_may_be_reused_inside_a_loop():
    def body(x, out):
        value = x[0]
        out[0] = value
        for i in tv.range(8):
            value = x[i]
            out[i] += value

    arrays = {"x": np.arange(1, 9, dtype=np.uint8), "out": np.zeros(8, np.uint8)}
    evaluate(traced(body), (EIGHT, EIGHT), arrays)
    assert arrays["out"].tolist() == [2, 2, 3, 4, 5, 6, 7, 8]


def adding_ends(source, sink):
    sink.acquire()[:] = source + 1


def storing_in_an_end(source, sink):
    sink[:] = source.acquire()


def releasing_an_object(source, sink):
    source.acquire().release()


def masking(source, sink):
    sink.acquire()[:] = source.acquire()[source.acquire() > 0]


@pytest.mark.parametrize(
    ("body", "remedy"),
    [
        (adding_ends, "source.acquire"),
        (storing_in_an_end, "sink.acquire"),
        (releasing_an_object, "on the end of the fifo"),
        (masking, "np.where"),
    ],
)
def test_a_slip_in_a_body(body, remedy):
    g = tv.Builder()
    with pytest.raises((tv.DesignError, AttributeError), match=remedy):
        g.worker(body, g.input("a", 8).reader(), g.fifo(8).writer())
        g.build()


@pytest.mark.parametrize(("strides", "offset"), [(2, 0), ((2,), (1, 1)), ((2.0,), 0)])
def test_a_slip_in_a_pattern(strides, offset):
    with pytest.raises(tv.DesignError, match="one whole number of elements"):
        tv.Pattern((4,), strides, offset)
