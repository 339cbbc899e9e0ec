import numpy as np
import pytest

import tileviz as tv
from tests.iron.designs import array
from tileviz.iron.host.taplib import TensorAccessPattern
from tileviz.iron.language.control import range_

RAMP = np.arange(16, dtype=np.int32)


def design_of(iron, runtime, *workers):
    return iron.Program(iron.get_current_device(), runtime, workers).resolve_program().design


def through(iron, source, result, size, *workers, given=RAMP):
    def sequence(a, c):
        if source:
            source.prod().fill(a)
        result.cons().drain(c, wait=True)

    runtime = iron.Runtime(sequence, [array(given.size), array(size)])
    return tv.simulate(design_of(iron, runtime, *workers), {"a": given})["c"].tolist()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"dims_to_stream": [(4, 1), (4, 4)]}, RAMP.reshape(4, 4).T.ravel()),
        ({"repeat_count": 2}, np.tile(RAMP, 2)),
        ({"obj_type": array(4)}, RAMP),
        (
            {
                "obj_type": array(20),
                "dims_to_stream": [(16, 1)],
                "pad_dimensions": [(1, 3)],
            },
            np.pad(RAMP, (1, 3)),
        ),
    ],
)
def test_a_forward_takes_its_options(iron, options, expected):
    source = iron.ObjectFifo(array(16))
    result = source.cons().forward(**options)
    assert through(iron, source, result, len(expected)) == expected.tolist()


def test_a_link_can_be_made_directly(iron):
    source = iron.ObjectFifo(array(16), dims_from_stream_per_cons=[(2, 1), (8, 2)])
    result = iron.ObjectFifo(array(16))
    iron.ObjectFifoLink(source.cons(), result.prod(), iron.Tile(1, 3))
    assert through(iron, source, result, 16) == RAMP.reshape(2, 8).T.ravel().tolist()


def test_a_bare_endpoint_sends_initial_values(iron):
    table = iron.ObjectFifo(array(8), depth=2, init_values=[RAMP[8:], RAMP[:8]])
    table.prod().endpoint = iron.ObjectFifoEndpoint(iron.AnyMemTile)
    assert through(iron, None, table, 16) == np.roll(RAMP, 8).tolist()


def test_a_window_slides_over_regrouped_objects(iron):
    source = iron.ObjectFifo(array(4), depth=3)
    pairs = source.cons().forward(obj_type=array(2))
    result = iron.ObjectFifo(array(1))

    def body(x, out):
        older, newer = x.acquire(2)
        out.acquire(1)[0] = older[0] + newer[1]
        x.release(1)
        out.release(1)

    worker = iron.Worker(body, [pairs.cons(), result.prod()])
    assert through(iron, source, result, 7, worker) == [3, 7, 11, 15, 19, 23, 27]


def test_block_floats_move_as_nine_bytes(iron):
    from aie.dialects.aiex import v8bfp16ebs8

    blocks = array(4, v8bfp16ebs8)

    @iron.jit
    def copy(a: iron.In, c: iron.Out):
        source, runtime = iron.ObjectFifo(blocks), iron.Runtime()
        with runtime.sequence(blocks, blocks) as (given, made):
            runtime.fill(source.prod(), given)
            runtime.drain(source.cons().forward().cons(), made, wait=True)
        return iron.Program(iron.get_current_device(), runtime).resolve_program()

    a, c = iron.arange(36, dtype=np.uint8), iron.zeros(36, dtype=np.uint8)
    copy(a, c)
    assert c.numpy().tolist() == list(range(36))


def parameter_worker(iron, buffer_class):
    """Sends its parameter once for each time that the barrier is set."""
    result, barrier = iron.ObjectFifo(array(1)), iron.WorkerRuntimeBarrier()
    parameter = buffer_class(array(1), use_write_rtp=True)

    def body(out, parameter, barrier):
        barrier.wait_for_value(1)
        value = parameter[0]
        barrier.release_with_value(1)
        out.acquire(1)[0] = value
        out.release(1)

    return iron.Worker(body, [result.prod(), parameter, barrier]), result, parameter, barrier


@pytest.mark.parametrize("era", ["2025", "2026"])
def test_parameters_and_barriers_in_a_with_block(iron, era):
    buffer_class = iron.GlobalBuffer if era == "2025" else iron.Buffer
    worker, result, parameter, barrier = parameter_worker(iron, buffer_class)
    runtime = iron.Runtime()
    with runtime.sequence(array(2)) as c:
        runtime.start(worker)
        for at, value in enumerate([5, 9]):
            runtime.inline_ops(parameter.__setitem__, [0, value])
            runtime.set_barrier(barrier, 1)
            group = None if era == "2025" else runtime.task_group()
            runtime.drain(result.cons(), c, TensorAccessPattern([2], at, [1], [1]), group, True)
            if group:
                runtime.finish_task_group(group)
    assert tv.simulate(design_of(iron, runtime))["c"].tolist() == [5, 9]


@pytest.mark.parametrize("managed", [True, False])
def test_a_sequence_function_loops_and_waits(iron, managed):
    worker, result, parameter, barrier = parameter_worker(iron, iron.Buffer)

    def sequence(c, count, take):
        for i in range_(count):
            parameter[0] = count * 10 + i
            barrier.set(1)
            group = iron.TaskGroup() if managed else None
            task = take.drain(c, wait=True, group=group, offset=i, sizes=[1], managed=managed)
            if managed:
                group.finish()
            else:
                task.await_()
                task.free()

    design = design_of(iron, iron.Runtime(sequence, [array(3), 3, result.cons()]), worker)
    assert tv.simulate(design)["c"].tolist() == [30, 31, 32]


@pytest.mark.parametrize(("finished", "words"), [(False, "never finished"), (True, "Group them")])
def test_task_groups_are_checked(iron, finished, words):
    source = iron.ObjectFifo(array(16))

    def sequence(a):
        group = iron.TaskGroup()
        source.prod().fill(a)
        source.cons().forward().cons().drain(a, wait=True, group=group)
        if finished:
            group.finish()

    with pytest.raises(iron.IronRuntimeError, match=words):
        design_of(iron, iron.Runtime(sequence, [array(16)]))


def start(iron, fifo):
    design_of(iron, iron.Runtime(), iron.Worker(None, [fifo.prod()]))


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda iron, f: iron.Worker(None, [f]), "one end of 'f'"),
        (lambda iron, f: [iron.Worker(None, [f.prod()]) for _ in "ab"], "has one producer"),
        (lambda iron, f: (f.cons(), start(iron, f)), "is never used"),
        (lambda iron, f: (iron.Worker(None, [f.cons()]), start(iron, f)), "never started"),
        (lambda iron, f: (f.set_iter_count(-1), start(iron, f)), "count is 1 to 256"),
        (lambda iron, f: iron.ObjectFifo(f.obj_type, "name"), "depth of 1 or more, not 'name'"),
        (lambda iron, f: f.cons().split(2), "offsets must be a flat list"),
        (lambda iron, f: f.cons().split([0, 8], obj_types=array(8)), "must be a flat list"),
        (lambda iron, f: iron.Worker(None, f.cons()), r"flat list, not f.cons\(\)"),
        (lambda iron, f: iron.Worker(f.cons()), "takes a function first"),
        (lambda iron, f: iron.Runtime([f.prod()]), "takes the sequence's function first"),
        (lambda iron, f: iron.Program(iron.NPU1(), None), "needs a Runtime"),
        (lambda iron, f: iron.Program(iron.NPU1(), iron.Runtime(), [[]]), "flat list of Workers"),
        (lambda iron, f: iron.set_current_device("npu2"), "needs a device"),
        (lambda iron, f: f.cons().split([0, 8], names=["one"]), "one entry for each of the 2"),
        (lambda iron, f: f.cons().join([0]), "Join into the producer"),
        (lambda iron, f: iron.Runtime().fill(f.cons(), None), r"only a fifo's .prod\(\)"),
        (lambda iron, f: iron.ObjectFifo(np.int32), "not an array type"),
        (lambda iron, f: iron.ObjectFifo(f.obj_type, depth=0), "1 or more"),
        (lambda iron, f: iron.Buffer(array(4), np.ones(3)), "3 initial values"),
    ],
)
def test_a_misuse_is_a_value_error_at_the_users_line(iron, mistake, words):
    with pytest.raises(ValueError, match=words) as refused:
        mistake(iron, iron.ObjectFifo(array(16), name="f"))
    assert refused.value.findings[0].file == __file__


def test_a_fifo_without_locks_may_only_feed_its_own_worker(iron):
    def build(workers):
        fifo = iron.ObjectFifo(array(4), disable_synchronization=True)
        ends = np.array_split([fifo.prod(), fifo.cons()], workers)
        return design_of(iron, iron.Runtime(), *(iron.Worker(None, list(e)) for e in ends))

    assert len(build(1).fifos) == 1
    with pytest.raises(tv.DesignError, match="disable_synchronization= between two tiles"):
        build(2)


def test_tracing_is_left_out_with_a_warning(iron):
    with pytest.warns(UserWarning, match="event trace is left out"):
        iron.Runtime().enable_trace(8192)


def forwarding(iron, declared, taps):
    """A runtime that fills and then awaits a drain, for each of `taps`."""
    source = iron.ObjectFifo(array(8))
    result, runtime = source.cons().forward(), iron.Runtime()
    with runtime.sequence(array(declared), array(declared)) as (a, c):
        for tap in taps:
            runtime.fill(source.prod(), a, tap)
            runtime.drain(result.cons(), c, tap, wait=True)
    return iron.Program(iron.NPU1(), runtime)


HALVES = [TensorAccessPattern([16], offset, [8], [1]) for offset in (0, 8)]


@pytest.mark.filterwarnings("error")
def test_a_wait_whose_meaning_depends_on_the_version_is_pointed_out(iron):
    forwarding(iron, 16, HALVES).resolve_program()
    forwarding(iron, 16, HALVES[:1]).resolve_program(iron.SequentialPlacer())
    with pytest.warns(UserWarning, match="taken to wait at the end"):
        forwarding(iron, 16, HALVES).resolve_program(iron.SequentialPlacer())


def test_a_pattern_shows_the_size_of_a_tensor_that_is_declared_too_small(iron):
    with pytest.warns(UserWarning, match="declared as 8 int32, but its pattern is over 1×16"):
        design = forwarding(iron, 8, HALVES).resolve_program().design
    assert tv.simulate(design, {"a": [RAMP]})["c"].tolist() == [RAMP.tolist()]


def test_a_jit_function_is_held_to_its_declared_sizes(iron):
    design = tv.iron.load(iron.jit(lambda: forwarding(iron, 8, HALVES).resolve_program()))
    assert {finding.code for finding in tv.check(design)} == {"bounds"}


def test_in_2025_a_write_to_a_buffer_with_no_worker_does_nothing(iron):
    spare = iron.GlobalBuffer(array(4), name="spare", use_write_rtp=True)
    with pytest.warns(UserWarning, match="no worker has 'spare'"):
        assert design_of(iron, iron.Runtime(lambda: spare.__setitem__(0, 7))).buffers == ()


def test_a_device_may_have_a_name(iron):
    module = iron.Program(iron.NPU1(), iron.Runtime()).resolve_program(device_name="second")
    assert "aie.device(npu1) @second {" in str(module)
