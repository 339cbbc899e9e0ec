"""Workers that run, but not as their author meant."""

import numpy as np
import pytest

import tileviz as tv


def around(body, size=16):
    g = tv.Builder()
    out = g.fifo(4)
    g.worker(body, g.input("a", size, chunk=4).reader(), out.writer())
    g.output("c", out, size)
    return g.build()


def test_an_input_that_is_never_released_is_reported():
    def rereads(x, out):
        out.acquire()[:] = x.acquire()
        out.release()

    found = tv.simulate(around(rereads, 8), {"a": range(8)}).findings
    assert any("never releases 'a_in'" in finding.message for finding in found)


def test_a_worker_that_releases_nothing_hangs_instead_of_spinning():
    def hoards(x, out):
        out.acquire()[:] = x.acquire()

    finding = tv.simulate(around(hoards), {"a": range(16)}).findings[0]
    assert finding.code == "deadlock"
    assert "never releases" in finding.message


def test_a_loop_index_that_carries_into_the_next_run_is_reported():
    def numbered(x, out):
        for trip in tv.range(3):
            out.acquire()[:] = x.acquire() + trip
            x.release()
            out.release()

    device, zeros = tv.Device(around(numbered)), {"a": np.zeros(16, np.int32)}
    assert device.run(zeros).findings == ()
    second = device.run(zeros)
    assert second["c"][::4].tolist() == [1, 2, 0, 1]
    assert "partway through a loop" in second.findings[0].message
    assert not tv.provenance(second, "c", 0).complete


def test_a_store_at_an_undefined_index_is_reported():
    def scatter(x, scratch, out):
        out[:] = x
        out[scratch[0] & 3] = 0

    g = tv.Builder()
    g.output("c", g.map(scatter, g.input("a", 4), g.buffer(1)))
    (finding, *_) = tv.simulate(g.build(), {"a": range(4)}).findings
    assert finding.code == "undefined"


def assigns(x, out):
    scale = 1
    with tv.when(x[0] > 0):
        scale = 2
    out[:] = x * scale


def returns(x, out):
    with tv.when(x[0] > 0):
        return
    out[:] = x


@pytest.mark.parametrize(("body", "words"), [(assigns, "variable 'scale'"), (returns, "`return`")])
def test_python_that_would_ignore_its_condition_is_refused(body, words):
    g = tv.Builder()
    with pytest.raises(tv.DesignError, match=words):
        g.map(body, g.input("a", 4))
