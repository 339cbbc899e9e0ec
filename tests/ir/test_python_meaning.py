"""Python in a traced function means what it means in Python and NumPy, or is refused at its line.

Each case is the body of `f(a, out)`, over 4×4 arrays. A refused one marks its line with `#!` and
words of the remedy.
"""

import re
import textwrap

import numpy as np
import pytest

import tileviz as tv
from tests.ir.plain import body_in_python, body_run, function_of, kernel_in_python, kernel_run

TARGETS = ["npu1", "npu2", "wormhole", "sparsecore", "coproc", "ipu"]
A = np.random.default_rng(0).permutation(16).reshape(4, 4).astype("float32") - 6
OBJECTS = np.stack([A, A.T, -A])


def cases(text):
    """Split `text` at its blank lines. The first line of each part is a comment that names it."""
    parts = [part.splitlines() for part in text.strip().split("\n\n")]
    return [pytest.param("\n".join(lines), id=name[2:]) for name, *lines in parts]


def as_body(lines):
    return "def f(a, out):\n    out[:] = 0\n" + textwrap.indent(lines, "    ")


def as_kernel(lines):
    opening = "def f(a, out):\n    for i in tv.grid(4):\n        out[i] = 0\n"
    return opening + textwrap.indent(lines, " " * 8)


STEPS = cases("""
# enumerate
for n, j in enumerate(tv.range(4)):
    out[i, j] = a[i, n] + n

# zip
for j, w in zip(tv.range(4), [1, 1, 2, 3]):
    out[i, 0] += a[i, j] * w

# reversed
for j in reversed(tv.range(1, 4)):
    out[i, j - 1] = out[i, j] + a[i, j]

# out= on a computed array
h = a[i] * 2
np.maximum(h, 0, out=h)
out[i] = h

# softmax in place
t = a[i] - a[i].max()
np.exp(t, out=t)
out[i] = t / t.sum()

# out= of dot
np.dot(a[i], a, out=out[i])

# an alias of a computed array
t = a[i] * 2
u = t
t += 1
out[i] = u

# bools of indices add as numbers
out[i] = (i > 0) + (i > 1)

# keywords
np.clip(a[i], 0, 1, out=out[i])
out[i] += np.clip(a[i], a_min=-2, a_max=3) + a[i].astype("f4", copy=False) + len(a[i] * 2)

# a copy
kept = out[i].copy()
out[i] = a[i]
out[i] += kept * 3
""")


@pytest.mark.parametrize("lines", STEPS)
@pytest.mark.parametrize("target", TARGETS)
def test_a_kernel_gives_pythons_result(lines, target):
    run = kernel_run(as_kernel(lines), A, A, target)
    assert run.findings == ()
    np.testing.assert_allclose(run["out"], kernel_in_python(as_kernel(lines), A, A), rtol=1e-6)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("value", ["a[i].mean()", "(a[i] / np.sqrt((a[i] * a[i]).mean())).max()"])
def test_a_mean_of_float16_does_not_overflow(value, target):
    text = f"def f(a, out):\n    for i in tv.grid(2):\n        out[i] = {value}"
    a, out = np.full((2, 1024), 100, "float16"), np.zeros(2, "float16")
    assert (kernel_run(text, a, out, target)["out"] == kernel_in_python(text, a, out)).all()


RIGHT = cases("""
# tests of type
import numbers
for j in tv.range(4):
    for k, x in enumerate([j, j / 2, j > 0, a[j, 0], a[j, 0] > 0, a[j], a[j] * 2]):
        kinds = [int, float, bool, np.floating, np.ndarray, numbers.Real, collections.abc.Iterable]
        answers = [isinstance(x, kind) for kind in kinds] + [np.isscalar(x), np.iterable(x)]
        answers += [hasattr(x, name) for name in ("shape", "dtype", "ndim", "size", "__len__")]
        out[k // 4, k % 4] = sum(answer << bit for bit, answer in enumerate(answers))

# dispatch on type
scale = functools.singledispatch(lambda x: 1)
scale.register(np.ndarray, lambda x: 2)
for j in tv.range(4):
    match j:
        case int():
            out[j] = a[j] * scale(a[j]) + scale(j)

# computed indices from the end
for j in tv.range(3):
    out[-1 - j] = a[~j] + a[1:][j - 3] * 2 + a[0, -(j + 1)]

# a division whose handler cannot run
for j in tv.range(4):
    try:
        out[j, 0] = 1 / (j + 1)
    except ZeroDivisionError:
        out[j, 0] = 7
    try:
        out[j, 1] = 3 // (2 * j - 3)
    except KeyError:
        out[j, 1] = 7
    finally:
        out[j, 2] = 1

# sum over a generator
out[0, 0] = sum(a[k, k] for k in tv.range(4))

# comprehensions
rows = [a[k] * j for j in tv.range(2) for k in tv.range(3)]
out[0] = rows[-1] + len(rows) + len({k: 0 for j in range(1) for k in tv.range(3)})

# a comprehension inside a loop
for i in tv.range(4):
    row = a[i]
    out[i] = sum([row[k] for k in range(3)])
for i in tv.range(4):
    row = a[3 - i]
    out[i] += sum(row[k] for k in range(2))

# product, list, len and in
for j, k in itertools.product(tv.range(2), tv.range(3)):
    out[j, k] = list(tv.range(5))[k] + len(tv.range(1, 8, 2)) + (j in tv.range(1))

# a range that is used twice
r = tv.range(4)
for j in r:
    for k in r:
        out[j, k] = a[k, j]

# a generator that holds the loop
def rows():
    for k in tv.range(4):
        yield a[k]
total = 0
for row in rows():
    total = total + row
out[0] = total

# a helper that holds the loop
def each(action):
    for k in tv.range(4):
        action(k)
each(lambda k: out[k].fill(a[k, 0]))

# else and continue
for k in tv.range(4):
    out[k] = k
    if len(a) == 4:
        continue
    out[k] = 9
else:
    out[0] = 5

# a return that skips nothing
with tv.when(a[0, 0] > 0):
    out[0] = 1
    return

# a Python loop that breaks inside a condition
with tv.when(a[0, 0] > 0):
    for k in range(4):
        if k == 2:
            break
        out[k] = 1
out[3] = 2

# temporaries that are used again
for j in range(2):
    t = j
    for i in tv.range(4):
        t = [a[i, 0]]
        t.append(a[i, 1])
        for k in range(2):
            last = t[k]
        out[i, j] = last
        with tv.when(last > 0):
            t = 3
            out[i, 3] = t

# constants that are only read
weights, table, scale = [1, 2], np.arange(4), {"by": 3}
double = functools.cache(lambda v: 2 * v)
import logging
log = logging.getLogger("unheard")
for i in tv.range(4):
    log.debug(f"row {i:d}")
    out[i] = a[i] * weights[1] + table[2] + scale["by"] + double(2)

# a constant that every trip sets
last = 0
for i in tv.range(4):
    last = 3
out[0] = last

# a caught exception
for i in tv.range(4):
    try:
        out[i] = {}["missing"]
    except KeyError:
        out[i] = a[i]

# scalars do not alias
s = a[0, 0]
t = s
s += 1
out[0], out[1] = s, t

# a view sees later writes, and a copy does not
view, element, copied = out[0], out[1, 1, ...], copy.copy(out[0])
out[:2] = a[:2]
element += 1
out[2], out[3] = view + element, copied

# np.where gives an array, which does alias
w = np.where(a[0, 0] > 0, a[0, 1], 2)
v = w
w += 1
out[0] = v

# in place keeps the type
t = a[0].astype("int8")
t *= a[1].astype("int32") * 50
out[0] = t

# out= of reductions
a.sum(axis=0, out=out[0])
np.max(a, 1, out[1])
np.mean(a, axis=-1, out=out[2])
np.copyto(out[3], a[0])

# swaps
out[:] = a
out[0, 0], out[0, 1] = out[0, 1], out[0, 0]
out[1], out[2] = out[2], out[1]

# overlapping slices
out[:] = a
out[1:] = out[:-1]
out[:, 1:] += out[:, :-1]
out[::-1] = out

# Python's numbers
for i in tv.range(4):
    out[i, 0] = 2 ** -i + (i + 1) ** -1 - (i > 1) + abs(i - 2) + sum(divmod(i - 2, 3))
    out[i, 1] = a[i, 0].astype("int8") * round(a[i, 1] / 4) + +i
    out[i, 2] = a[i, 0].astype("int8") * np.abs(i - 100)
    out[i, 3] = np.greater(i, 0) + np.greater(i, 1)

# an index that fits the integers beside it wherever it is used
for j in tv.range(4):
    out[j] = a[j].astype("int8") + (j * 100 - j * 60) + j * 100 % 128
    with tv.when(j < 2):
        out[j] += a[j].astype("int8") * (j * 100)

# a guarded index into a slice
for i in tv.range(4):
    with tv.when(i > 0):
        out[i] = a[1:][i - 1]
""")


@pytest.mark.parametrize("lines", RIGHT)
def test_a_body_gives_pythons_result(lines):
    run = body_run(as_body(lines), OBJECTS, "float32")
    assert run.findings == ()
    expected = body_in_python(as_body(lines), OBJECTS, "float32")
    np.testing.assert_allclose(run["out"], expected, rtol=1e-6)


REFUSED = cases("""
# if tv.when
if tv.when(a[0, 0] < 0):  #! Write `with tv.when
    out[0] = 1

# a bare tv.when
tv.when(a[0, 0] < 0)  #! Write `with tv.when
out[0] = 1

# and between two tv.when
with tv.when(a[0, 0] < 0) and tv.when(a[0, 1] < 0):  #! Write `with tv.when
    out[0] = 1

# tv.when on a stack
import contextlib
with contextlib.ExitStack() as stack:
    stack.enter_context(tv.when(a[0, 0] < 0))  #! directly in a `with`

# while tv.forever
while tv.forever():  #! not a test
    out[0] = 1

# enumerate of a grid
for n, i in enumerate(tv.grid(4)):  #! directly in a `for`
    out[i] = n

# enumerate of a traced length
for i in tv.range(4):
    for n, j in enumerate(tv.range(i)):  #! directly in a `for`
        out[i, j] = n

# a list
total = [0]
for j in tv.range(4):  #! variable 'total'
    total[0] += a[0, j]
    out[0, j] = total[0]

# a counter that is read after the loop
count = 0
for j in tv.range(4):  #! variable 'count'
    count += 1
out[0] = count

# a dict in a tuple
state = ({"n": 0},)
for j in tv.range(4):  #! variable 'state'
    state[0]["n"] += 1

# an array
seen = np.zeros((2, 2)).T[::-1]
for j in tv.range(4):  #! variable 'seen'
    seen += 1

# an attribute
class Counter:
    __slots__ = ["n"]
c = Counter()
c.n = 0
for j in tv.range(4):  #! variable 'c'
    c.n += 1

# a class attribute
class Counter:
    n = 0
    def tick(self):
        type(self).n += 1
tick = Counter().tick
for j in tv.range(4):  #! variable 'tick'
    tick()

# a global that a helper changes
global n
n = 0
def tick():
    global n
    n += 1
for j in tv.range(4):  #! variable 'n'
    tick()

# a cell that a helper changes
n = 0
def tick():
    nonlocal n
    n += 1
for j in tv.range(4):  #! variable 'n'
    tick()

# a default argument
def tick(seen=[]):
    seen.append(1)
for j in tv.range(4):  #! variable 'tick'
    tick()

# an iterator
signs = itertools.cycle([1, -1])
next(signs), next(signs), next(signs)
for j in tv.range(4):  #! variable 'signs'
    out[j] = next(signs)

# a generator
squares = (k * k for k in range(9))
next(squares)
for j in tv.range(4):  #! variable 'squares'
    out[j] = next(squares)

# a generator of random numbers
rng = np.random.default_rng(0)
for j in tv.range(4):  #! variable 'rng'
    out[j] = rng.random()

# NumPy's random numbers
for j in tv.range(4):  #! random'
    out[j] = np.random.rand()

# Python's random numbers
from random import random as draw
for j in tv.range(4):  #! variable 'draw'
    out[j] = draw()

# swapped views
x, y = out[0], out[1]
for j in tv.range(3):  #! variable 'x'
    y[:] = x + 1
    x, y = y, x

# a computed array that is changed in a loop
total = a[0] * 0
for j in tv.range(4):
    total += a[j]  #! Accumulate in memory

# a computed array that is changed under a condition
t = a[0] * 2
with tv.when(a[0, 0] > 0):
    np.negative(t, out=t)  #! np.where

# a loop that may not run
found = 0
for j in tv.range(a[0, 0].astype("int32").clip(0, 4)):  #! variable 'found'
    found = 1
out[0] = found

# a flag for the next trip of a Python loop
live = 1
for j in range(4):
    out[0, j] = a[0, j] * live
    with tv.when(a[0, j] > 100):  #! variable 'live'
        live = 0

# a variable that both branches set
with tv.when(a[0, 0] > 0):
    v = a[0, 0]
with tv.otherwise():  #! variable 'v'
    v = 0
out[0] = v

# a variable that a closure reads
k = 1
get = lambda: k
with tv.when(a[0, 0] > 100):  #! variable 'k'
    k = 2
out[0] = get()

# a list under a condition
picked = []
with tv.when(a[0, 0] > 0):  #! variable 'picked'
    picked.append(1)

# return
with tv.when(a[0, 0] > 0):  #! tv.otherwise
    return
out[0] = 1

# return of a value
def sign(v):
    with tv.when(v < 0):  #! tv.otherwise
        return -1
    return 1
out[0] = sign(a[0, 0])

# continue
for j in tv.range(4):
    with tv.when(a[0, j] > 0):  #! tv.otherwise
        continue
    out[0, j] = 1

# break from a Python loop
for j in range(4):
    out[0, j] = 1
    with tv.when(a[0, j] > 0):  #! tv.otherwise
        break

# break from a traced loop
for j in tv.range(4):  #! break or return
    break

# raise
with tv.when(a[0, 0] > 100):
    raise ValueError  #! Store a flag

# a refusal that is caught
try:
    out[0] = math.sqrt(a[0, 0])  #! Use NumPy's functions
except Exception:
    pass

# the index after its loop
for j in tv.range(4):
    pass
out[j] = 1  #! has ended

# the exact type of an index
for j in tv.range(4):
    out[j] = 1 if type(j) is int else 2  #! isinstance

# the exact type of an argument
def twice(x):
    return x * 2 if type(x) in (np.ndarray, list) else x + 1  #! isinstance
out[0] = twice(a[0])

# a division by 0 that is caught
for j in tv.range(4):
    try:
        out[j] = 1 / j  #! Test the divisor
    except KeyError:
        pass
    except (ValueError, ZeroDivisionError):
        out[j] = 7

# a division by 0 under a bare except
for j in tv.range(4):
    try:
        out[j] = 4 % j  #! Test the divisor
    except:
        out[j] = 7

# an element of a number
for j in tv.range(4):
    out[j] = a[j, 0][1]  #! one number

# a number that is unpacked
x, y = a[0, 0]  #! one number

# a queue
import queue
waiting = queue.SimpleQueue()
waiting.put(1), waiting.put(2)
for j in tv.range(2):  #! variable 'waiting'
    out[j] = waiting.get()

# a thread's own state
import threading
own = threading.local()
for j in tv.range(2):  #! variable 'own'
    own.n = getattr(own, "n", 0) + 1

# a context variable
import contextvars
n = contextvars.ContextVar("n", default=0)
for j in tv.range(2):  #! variable 'n'
    n.set(n.get() + 1)

# matches of a pattern
import re
digits = re.finditer(".", "12")
for j in tv.range(2):  #! variable 'digits'
    out[j] = int(next(digits)[0])

# the dictionary of globals
for j in tv.range(2):  #! globals()
    globals()["n"] = globals().get("n", 0) + 1

# the sign of zero
x = 0.0
for j in tv.range(2):  #! variable 'x'
    x = -x

# an index as a key
for j in tv.range(4):
    out[j] = {0: 1}.get(j, 2)  #! keep tables in a buffer

# ~ of Python's bool
for j in tv.range(4):
    out[j] = ~(j > 0)  #! np.logical_not

# an index that would wrap
for j in tv.range(4):
    out[j] = (1 << 30 * j) % 7  #! 64 bits

# an index that is too large for the integers beside it
for j in tv.range(4):
    out[j] = a[j].astype("int8") * (j * 100)  #! does not fit in int8

# a negative index beside unsigned integers
for j in tv.range(4):
    out[j] = np.add(j - 1, a[j].astype("uint8"))  #! does not fit in uint8

# more arguments than are traced
out[0] = a.sum(0, None, None, True)  #! sum with these arguments

# a cast that NumPy refuses
t = a[0].astype("int32")
t /= 2  #! .astype

# out= that is NumPy's own array
np.add(a[0], 1, out=np.zeros(4))  #! Give out= an object

# a negative index into a slice
for j in tv.range(3):
    out[j] = a[1:][j - 1]  #! does not count from the end

# an index past the end of a slice
for j in tv.range(4):
    out[j] = a[:2][j]  #! element 3
""")


@pytest.mark.parametrize("lines", REFUSED)
def test_a_body_is_refused_at_its_line_with_a_remedy(lines):
    text = as_body(lines)
    before, remedy = re.match(r"(?s)(.*)#! ([^\n]*)", text).groups()
    with pytest.raises(tv.DesignError, match=re.escape(remedy)) as refusal:
        body_run(text, OBJECTS, "float32")
    assert refusal.value.findings[0].line == before.count("\n") + 1


def test_an_index_wraps_into_a_small_integer_only_when_it_is_converted():
    text, a = as_kernel("out[i] = (i * 100)"), A.astype("int8")
    with pytest.raises(tv.DesignError, match="does not fit in int8"):
        kernel_run(text, a, a, "npu1")
    run = kernel_run(f"{text}.astype('int8')", a, a, "npu1")
    assert run["out"][:, 0].tolist() == [0, 100, -56, 44]


@pytest.mark.parametrize("sign", "+-")
def test_data_that_indexes_outside_a_slice_is_a_finding(sign):
    text = as_body(
        f"out[0] = a[1:3][(a[0, 0] * 0).astype('int8') + 1 {sign} 2 - ('{sign}' == '+')]"
    )
    assert [finding.code for finding in body_run(text, OBJECTS, "float32").findings] == ["bounds"]


@pytest.mark.parametrize("whole", [False, True])
def test_a_body_cannot_keep_state_from_one_object_to_the_next(whole):
    counter = function_of("""
        import itertools
        numbers = itertools.count()
        def f(out):
            out[:] = next(numbers)
    """)
    g = tv.Builder()
    with pytest.raises(tv.DesignError, match=r"variable 'numbers'.*in a buffer"):
        if whole:
            g.worker(lambda out: counter(out.acquire()), g.fifo(4).writer())
        else:
            g.map(lambda x, out: counter(out), g.input("a", 8, chunk=4))


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("into.fill(a, group=i)", "known only when the design runs"),
        ("into.fill(a, wait=i == 3)", "known only when the design runs"),
        ("tv.finish(i)", "known only when the design runs"),
        ("into.fill(a, [4])", "tv.Pattern"),
        ("into.fill(a.reshape(2, 4))", "fill or drain"),
        ("into.fill(1 / a)", "fill or drain"),
    ],
)
def test_a_host_sequence_is_refused_at_its_line(line, remedy):
    host = function_of(f"def f(a, into):\n    for i in tv.range(len(a)):\n        {line}")
    g = tv.Builder()
    with pytest.raises(tv.DesignError, match=remedy) as refusal:
        g.sequence(host, g.tensor("a", 8), g.fifo(4))
    assert refusal.value.findings[0].line == 3


def test_pythons_range_over_a_large_object_is_refused_long_before_the_limit():
    reached = set()

    def body(x, out):
        for i in range(len(x)):
            reached.add(i)
            out[i] = x[i] + 1

    g = tv.Builder()
    with pytest.raises(tv.DesignError, match=r"tv\.range in place of range"):
        g.map(body, g.input("a", 2**16, "int8", chunk=2**16))
    assert len(reached) < 5000


def test_a_host_sequence_is_held_to_the_same_rule():
    def host(a, into):
        offsets = iter([0, 4])
        for _ in tv.range(2):
            into.fill(a, tv.Pattern([4], [1]), offset=next(offsets))

    g = tv.Builder()
    with pytest.raises(tv.DesignError, match="variable 'offsets'"):
        g.sequence(host, g.tensor("a", 8), g.fifo(4))


@pytest.mark.parametrize("size", [10, 20, 32])
def test_a_short_python_range_that_does_not_fit_is_refused_with_the_name_of_the_grid(size):
    kernel = function_of("def f(a, out):\n    for i in range(len(a)):\n        out[i] = a[i] + 1")
    a = np.empty(size, "float32")
    with pytest.raises(tv.DesignError, match=r"Loop with tv\.grid") as refusal:
        tv.compile(tv.kernel(kernel), a, a, target="npu1", vectorize=False)
    assert refusal.value.findings[0].line == 3


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("shape", [(1000, 1), (128, 128), (2048, 2048)])
def test_pythons_range_over_a_tensor_is_refused_with_the_name_of_the_grid(shape, target):
    kernel = function_of("""
        def f(a, out):
            for i in range(a.shape[0]):
                for j in range(a.shape[1]):
                    out[i, j] = a[i, j] + 1
    """)
    a = np.empty(shape, "float32")
    with pytest.raises(tv.DesignError, match=r"Loop with tv\.grid") as refusal:
        tv.compile(tv.kernel(kernel), a, a, target=target)
    assert refusal.value.findings[0].line == 5
