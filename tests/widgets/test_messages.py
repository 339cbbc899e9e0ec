"""Any message gives a design that saves and draws, or a clear refusal that changes nothing."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tileviz as tv
from tests.views.gallery import compiled
from tests.widgets.driving import Driver
from tileviz.design.files import dumps, loads
from tileviz.examples import kernels

KINDS = ["input", "output", "worker", "split", "join", "forward"]
TEXTS = [
    *("", "0", "1", "3", "7", "64", "2, 3", "0, 9", "9, 9", "any, 2", "0, 8, 16", "4×6", "1e3"),
    *("-1", "100000000000", "w0", "a", "<b>\"&'</b>", "x" * 200, "\n", "٣", "__proto__"),
    "def f(x, y, out):\n    out[:] = x * y",
    "def f(x, out, out2):\n    out[:] = x\n    out2[:] = x[0]",
    "def f(out):\n    out[:] = 7",
    "def f():\n    pass",
    "def f(x, out):\n    x.acquire(3)\n    out.acquire()\n    out.release()",
    "def f(*all, **more):\n    pass",
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=5,
)


def gesture(chance, browser):
    parts = browser.scene["parts"] or [{"name": "none", "fields": browser.scene["fields"]}]
    part, other = chance.choice(parts), chance.choice(parts)["name"]
    own = chance.choice(browser.scene["fields"])
    name, look = part["name"], chance.choice(part["fields"] or [own])
    own_text = chance.choice(own.get("choices") or own.get("steps") or TEXTS)
    repairs = [each for problem in browser.status["problems"] for each in problem["repairs"]]
    text = chance.choice(look.get("choices") or TEXTS[-6 * look.get("code", 0) :])
    return chance.choice(
        [
            *[{"do": "set", "name": name, "field": look["label"], "text": text}] * 8,
            *[{"do": "connect", "pairs": [[name, other]]}] * 3,
            *[{"do": "undo"}] * 5,
            {"do": "redo"},
            {"do": "set", "name": None, "field": own["label"], "text": own_text},
            {"do": "copy", "names": [name, other]},
            {"do": "paste"},
            {"do": "fold", "folded": chance.random() < 0.7},
            {"do": "sites", "node": name},
            {"do": "code", "language": chance.choice(["iron", "python", "program", "bodies"])},
            {"do": "download", "what": chance.choice(["design", "graph", "mlir", "report"])},
            {"do": "advise", "trying": False},
            {"do": "add", "kind": chance.choice(KINDS), "position": chance.choice([None, [9, 9]])},
            {"do": "remove", "names": [name, other]},
            {"do": "disconnect", "fifo": name, "target": other},
            {"do": "move", "positions": {name: [chance.random() * 500, 40]}},
            {"do": "reorder", "link": name, "order": chance.sample(range(3), 3)},
            {"do": "spread", "worker": name, "count": chance.randrange(5)},
            {"do": "repair", "description": chance.choice(repairs or [""])},
            {"do": "reasons", "node": name, "backward": chance.random() < 0.5},
            {"do": "draw", "view": chance.choice(["array", "memory"])},
            {
                "do": "show",
                "tensor": name,
                "size": [200, 90],
                "form": chance.choice([None, "image"]),
            },
            {"do": "run", "action": chance.choice(["start", "advance", "cancel"])},
        ]
    )


def check(browser, message):
    before = browser.studio.design
    if refusal := browser.send(message).get("refusal"):
        assert len(refusal["message"].split()) > 2 and browser.studio.design == before
    design = browser.studio.design
    assert loads(dumps(design)) == design
    assert [part["name"] for part in browser.scene["parts"]] == list(design.by_name)


@pytest.mark.parametrize("seed", range(12))
def test_any_sequence_of_gestures(seed):
    starts = [tv.examples.split_join(), tv.examples.running_total(), tv.examples.pipeline(3, 4)]
    starts += [tv.examples.taking_turns(), compiled(kernels.add, *[(32, 64)] * 3)]
    chance, browser = random.Random(seed), Driver(starts[seed % len(starts)])
    for _ in range(60):
        check(browser, gesture(chance, browser))


def test_any_damaged_message(browser):
    @given(st.randoms(use_true_random=True), JSON)
    def send(chance, junk):
        message = gesture(chance, browser)
        check(browser, message | {chance.choice([*message, "extra"]): junk})
        check(browser, junk)

    send()
