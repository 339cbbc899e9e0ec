"""Graphviz itself reads the text, and draws every name as typed."""

from xml.etree import ElementTree

import pygraphviz
import pytest

import tileviz as tv
from tests.emit import designs
from tileviz.emit import emit


def drawn(design):
    graph = pygraphviz.AGraph(string=emit(design, "dot"))
    picture = ElementTree.fromstring(graph.draw(format="svg", prog="dot"))
    return graph, [text.text for text in picture.iterfind(".//{*}text")]


@pytest.mark.parametrize("make", [*designs.EVERY_EXAMPLE, *designs.FEATURES])
def test_everything_is_labelled(make):
    design = make()

    assert {element.name for element in design.elements} <= set(drawn(design)[1])


def test_a_broadcast_forks_and_reaches_each_consumer():
    graph, texts = drawn(tv.examples.running_total())

    (fork,) = (node for node in graph if node.attr["shape"] == "point")
    assert sorted(node.attr["shape"] for node in graph.successors(fork)) == ["cylinder", "hexagon"]
    assert texts.count("totals") == 1


def test_an_unfinished_design_shows_its_loose_ends():
    g = tv.Builder()
    g.fifo(8, name="loose")

    graph, texts = drawn(g.build())

    assert [node.attr["shape"] for node in graph] == ["circle", "circle"]
    assert "8 int32, depth 2" in texts


@pytest.mark.parametrize("name", [designs.HOSTILE, "<b>", "a:b", "&amp;", "\\N", '\\"'])
def test_a_name_stays_text(name):
    design = tv.edits.rename(tv.examples.split_join(), "a", name)

    assert name in drawn(design)[1]
