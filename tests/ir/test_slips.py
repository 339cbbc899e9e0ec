"""A newcomer's slips are told their remedy."""

import pytest

import tileviz as tv


def adding_ends(source, sink):
    sink.acquire()[:] = source + 1


def storing_in_an_end(source, sink):
    sink[:] = source.acquire()


def releasing_an_object(source, sink):
    source.acquire().release()


def masking(source, sink):
    sink.acquire()[source.acquire() > 0] = 1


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
