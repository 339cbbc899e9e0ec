"""No text in a design becomes code or markup in any output."""

import ast
import contextlib
import csv
import io
import itertools
import json
import re
from html.parser import HTMLParser
from xml.etree.ElementTree import fromstring

import pygraphviz
import pytest

import tileviz as tv
from tests.sturdiness.subjects import OUTPUTS, design_named, run_of
from tileviz.design.files import dumps, loads

HOSTILE = """=@"'></script><evil onload=evil()> $\\x^$ {evil()} \"\"\" ''' */ -->]]> evil() #\\"""


def mapped(data, change, in_program=False):
    """With `change(text, in_program)` applied to every text but the keys."""
    if isinstance(data, dict):
        return {k: mapped(v, change, in_program or k == "program") for k, v in data.items()}
    if isinstance(data, list):
        return [mapped(item, change, in_program) for item in data]
    return change(data, in_program) if isinstance(data, str) else data


def swapped(data, word, worse, sides):
    return mapped(data, lambda text, side: worse if text == word and side in sides else text)


def hostile_run(name):
    """Every text that can be is made hostile: of parts, parameters, kernels and source files."""
    data, words = json.loads(dumps(design_named(name))), {}
    mapped(data, words.setdefault)
    for number, word in enumerate(words):
        for extra, sides in itertools.product(["\nevil()\r", ""], [(False, True), (False,)]):
            changed = swapped(data, word, f"{HOSTILE}{extra}{number}\\", sides)
            with contextlib.suppress(tv.DesignError):
                if changed != data and run_of(loads(json.dumps(changed))).ok:
                    data = changed
                    break
    return run_of(loads(json.dumps(data)))


def check_svg(text):
    for element in fromstring(text).iter():
        assert not re.search("evil|script", element.tag) and "onload" not in element.attrib


def check_html(text):
    def opened(tag, attributes):
        assert tag != "evil" and "onload" not in dict(attributes)

    parser = HTMLParser()
    parser.handle_starttag = opened
    parser.feed(text)


def check_python(text):
    assert not any(getattr(node, "id", "") == "evil" for node in ast.walk(ast.parse(text)))


def check_mlir(text):
    assert "evil(" not in re.sub(r'"(?:[^"\\\n]|\\.)*"|//.*', "", text)


def check_dot(text):
    graph = pygraphviz.AGraph(string=text)
    assert graph.number_of_nodes() and not {"evil", "onload"} & set(graph.nodes())


def check_csv(text):
    rows = list(csv.reader(io.StringIO(text)))
    assert len(set(map(len, rows))) == 1
    assert not any(cell.startswith(("=", "@", "+")) for row in rows for cell in row)


CHECKS = {
    **dict.fromkeys(["iron", "ttlang", "pallas", "program", "python"], check_python),
    **dict.fromkeys(["mlir", "mosaic"], check_mlir),
    "svg": check_svg,
    "html": check_html,
    "dot": check_dot,
    "csv": check_csv,
    "json": json.loads,
}


@pytest.mark.parametrize("name", ["npu2", "wormhole", "sparsecore", "coproc", "ipu lookup"])
def test_hostile_text_stays_text(name):
    run, shown = hostile_run(name), 0
    assert all("evil" in part.name for part in run.design.tensors)
    for output, write in OUTPUTS.items():
        if check := CHECKS.get(output.rpartition(".")[2]):
            try:
                text = write(run)
            except tv.DesignError:
                continue
            check(text)
            shown += "evil" in text
    assert shown >= 10


@pytest.mark.parametrize(
    ("check", "text"),
    [
        (check_svg, "<svg><evil/></svg>"),
        (check_html, f"<script>{HOSTILE}</script>"),
        (check_python, "# a\nevil()"),
        (check_mlir, f'"{HOSTILE}"'),
        (check_dot, 'digraph { "a" evil }'),
        (check_csv, HOSTILE),
    ],
)
def test_the_checks_notice_text_that_got_out(check, text):
    with pytest.raises(AssertionError):
        check(text)
