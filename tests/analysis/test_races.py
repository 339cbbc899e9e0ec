import pytest

import tileviz as tv
from tileviz import Pattern


def codes(design, **inputs):
    run = tv.simulate(design, inputs)
    assert tv.check(design) == run.findings
    return [finding.code for finding in run.findings]


def handing_over(ordered, reads=slice(0, 4), delay=0):
    """One worker writes a shared buffer. The other reads it, after a token or regardless."""
    pause = tv.model(cycles=delay)(lambda: None)

    def write(token, table):
        token.acquire()[0] = 0
        table[:4] = 5
        token.release()

    def read(token, out, table):
        pause()
        if ordered:
            token.acquire()
        out.acquire()[:] = table[reads]
        out.release()

    g = tv.Builder()
    token, out, table = g.fifo(1), g.fifo(4), g.buffer(8, name="table", initial=1)
    g.worker(write, token.writer(), table, forever=False)
    g.worker(read, token.reader(), out.writer(), table, forever=False)
    g.output("c", out, 4)
    return g.build()


def test_a_token_orders_two_workers():
    assert codes(handing_over(ordered=True)) == []
    assert tv.simulate(handing_over(ordered=True))["c"].tolist() == [5] * 4


@pytest.mark.parametrize("delay", [0, 1_000_000])
def test_a_race_is_found_even_when_the_timing_is_lucky(delay):
    (finding,) = tv.check(handing_over(ordered=False, delay=delay))
    assert (finding.code, set(finding.nodes)) == ("race", {"table", "w0", "w1"})
    assert len({note.line for note in finding.notes}) == 2


def test_workers_that_keep_to_their_own_elements_do_not_race():
    assert codes(handing_over(ordered=False, reads=slice(4, 8))) == []


@pytest.mark.parametrize("guard", ["barrier", "data", None])
def test_a_run_time_parameter_needs_something_to_order_it(guard):
    def scale(x, out, factor, ready):
        if guard == "barrier":
            ready.wait(1)
        if guard == "data":
            x.acquire()
        value = factor[0]
        out.acquire()[:] = x.acquire() * value
        x.release()
        out.release()

    def host(a, c, into, out, factor, ready):
        factor[0] = 3
        ready.set(1)
        into.fill(a)
        out.drain(c)

    g = tv.Builder()
    into, out, shared = g.fifo(4), g.fifo(4), (g.buffer(1), g.barrier())
    g.worker(scale, into.reader(), out.writer(), *shared)
    g.sequence(host, g.tensor("a", 4), g.tensor("c", 4), into, out, *shared)
    assert codes(g.build(), a=range(4)) == ([] if guard else ["race"])
    if guard:
        device = tv.Device(g.build())
        assert [device.run({"a": range(4)})["c"].tolist() for _ in range(2)] == [[0, 3, 6, 9]] * 2


@pytest.mark.parametrize("awaited", [True, False])
def test_a_round_trip_through_host_memory_must_be_awaited(awaited):
    def host(a, between, c, first, second):
        first[0].fill(a)
        first[1].drain(between)
        if awaited:
            tv.finish()
        second[0].fill(between)
        second[1].drain(c)
        tv.finish()

    g = tv.Builder()
    passes = [[fifo, g.map(tv.kernels.scale, fifo)] for fifo in (g.fifo(4), g.fifo(4))]
    g.sequence(host, *(g.tensor(name, 8) for name in "abc"), *passes)
    inputs = {"a": range(8)} if awaited else {"a": range(8), "b": range(8)}
    assert codes(g.build(), **inputs) == ([] if awaited else ["race"])


@pytest.mark.parametrize(
    ("offset", "awaited", "found"), [(4, False, []), (3, False, ["race"]), (3, True, [])]
)
def test_two_drains_must_not_write_one_element_at_once(offset, awaited, found):
    def host(c, left, right):
        left.drain(c, Pattern.linear(4))
        if awaited:
            tv.finish()
        right.drain(c, Pattern.linear(4, offset))
        tv.finish()

    g = tv.Builder()
    g.sequence(
        host, g.tensor("c", offset + 4), *(g.map(tv.kernels.zero, shape=4) for _ in range(2))
    )
    assert codes(g.build()) == found


@pytest.mark.parametrize(
    ("delay", "one_tensor", "severity"),
    [(0, True, "warning"), (10**6, True, "error"), (0, False, "error")],
)
def test_a_drain_that_nothing_awaits_is_reported_whatever_the_timing(delay, one_tensor, severity):
    def host(tensors, first, second):
        first.drain(tensors[0], Pattern.linear(4), wait=False)
        second.drain(tensors[-1], Pattern.linear(4, 4))

    g = tv.Builder()
    slow = g.map(tv.model(cycles=delay)(lambda out: out.fill(0)), shape=4)
    tensors = [g.tensor(name, 8) for name in ("c" if one_tensor else "cd")]
    g.sequence(host, tensors, slow, g.map(tv.kernels.zero, shape=4))
    assert [(f.code, f.severity) for f in tv.check(g.build())] == [("unfinished", severity)]


@pytest.mark.parametrize("writes", [False, True])
def test_a_model_that_changes_a_shared_buffer_has_written_it(writes):
    @tv.model(cycles=10)
    def use(out, table):
        table[2] += writes
        out[:] = table[:4]

    g = tv.Builder()
    table = g.buffer(8, name="table", initial=1)
    for name in "cd":
        out = g.fifo(4)
        g.worker(
            lambda out, table: use(out.acquire(), table) or out.release(),
            out.writer(),
            table,
            forever=False,
        )
        g.output(name, out, 4)
    found = tv.simulate(g.build()).findings
    assert [(f.code, "element 2 of 'table'" in f.message) for f in found] == [
        ("race", True)
    ] * writes
