import base64
import gzip
import json
import re
from html.parser import HTMLParser

import msgspec
import numpy as np
import pytest
from click.testing import CliRunner

import tileviz as tv
from tests.strategies.graphs import random_case
from tests.widgets.driving import Driver
from tileviz.analysis.step_functions import StepFunction
from tileviz.cli import main
from tileviz.design.sequence import required_inputs
from tileviz.examples.ipu import dynamic_lookup
from tileviz.examples.queues import queued_matmul
from tileviz.layout import ArrayType
from tileviz.sim.inputs import ramp
from tileviz.widgets.messages import CodeRequest, PlaybackRequest
from tileviz.widgets.playback import frames
from tileviz.widgets.playback.entities import entities_of
from tileviz.widgets.playback.server import PlaybackServer
from tileviz.widgets.rpc import decoded

RAMP = np.arange(48, dtype="int32")
NASTY = "</script><b>\"&'</b> {x} $x$"


def ramped(design):
    return tv.simulate(design, {t.name: ramp(t.type) for t in required_inputs(design)})


def hung():
    return tv.edits.update(tv.examples.split_join(), "c", type=ArrayType((72,), "int32"))


def unpacked(tracks):
    return [StepFunction(*map(np.cumsum, track)) for track in tracks]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.recordings = [], "", []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, attributes := dict(attributes)))
        if packed := attributes.get("data-recording"):
            player = json.loads(gzip.decompress(base64.b64decode(packed)))
            self.recordings.append(player["replies"])
            self.views = player["page"]["views"]

    def handle_data(self, data):
        self.text += data * (self.lasttag not in ("script", "style"))

    @property
    def stills(self):
        return [each["data-view"] for _, each in self.tags if "data-view" in each]


def test_samples_and_chapters_say_what_the_whole_run_says(monkeypatch):
    monkeypatch.setattr(frames, "MOST_STEPS", 2000)
    long = frames.Frames(tv.simulate(tv.examples.pipeline(3, 1000), data=False))
    overview = long.overview()
    assert len(overview.chunks) > 5
    assert (
        sum(len(times) for times, _ in overview.tracks) < sum(t.times.size for t in long.tracks) / 4
    )
    edges = [*overview.chunks, overview.end]
    pieces = [(overview.tracks, np.array(overview.samples))]
    pieces += [(long.chunk(at), np.arange(*edges[at : at + 2], 7)) for at in range(len(edges) - 1)]
    for tracks, cycles in pieces:
        for part, whole in zip(unpacked(tracks), long.tracks, strict=True):
            for ahead in (0, 1):
                seen, true = (
                    np.take(each, each.steps_at(cycles) + ahead, axis=1, mode="clip")
                    for each in (part, whole)
                )
                assert (seen == true).all()


def test_every_pool_is_drawn_once_and_every_wire_carries_objects():
    for seed in range(30):
        run = tv.simulate(design := random_case(seed).design, data=False)
        if not run.trace:
            continue
        entities = entities_of(run.design, run.machine)
        drawn = [at for _, sides in entities.cells for ends in sides for end in ends for at in end]
        assert sorted(drawn) == [at for at, p in enumerate(run.machine.pools) if p.full is not None]
        wires = re.findall(r'data-source="(.*?)" data-target="(.*?)"', tv.views.graph(design).svg)
        assert set(wires) == {leg[:2] for leg in entities.legs}, seed


@pytest.mark.parametrize(
    "query",
    [
        None,
        {"do": "more"},
        {"do": "chunk", "number": 1},
        {"do": "contents", "pool": 99, "slot": 0, "cycle": 0},
        {"do": "contents", "pool": 0, "slot": 2, "cycle": 0},
        {"do": "contents", "pool": 0, "slot": 0, "cycle": -1},
        {"do": "moves", "tensor": "w0", "padded": [48], "elements": [0]},
        {"do": "moves", "tensor": "a", "padded": [6, 8], "elements": [0]},
    ],
)
def test_a_bad_query_is_refused(query):
    with pytest.raises(tv.DesignError):
        PlaybackServer(ramped(tv.examples.split_join())).answer(decoded(query, PlaybackRequest))


def test_the_studio_plays_its_latest_run_and_exports_it():
    browser = Driver(tv.examples.split_join(), {"a": RAMP})
    browser.settle()
    browser.set("w0", "Name", "first")
    browser.settle()
    overview = browser.do("overview")
    assert overview["end"] == browser.studio.run.cycles
    assert overview["entities"]["actors"][1]["name"] == "first"
    query = {"do": "contents", "pool": 2, "slot": 1, "cycle": overview["end"]}
    assert ">47<" in browser.send(query)["answer"]["svg"]
    assert (
        "first" in Page(browser.send({"do": "download", "what": "report"})["answer"]["text"]).text
    )


def test_a_player_shows_the_views_that_it_is_asked_for():
    run = ramped(tv.examples.split_join())
    player = tv.Player(run, "memory", "code", cycle=5)
    assert (json.loads(player._page)["views"], player.cycle) == (["memory", "code"], 5)
    assert "add_one" in player._answer(CodeRequest("bodies")).text
    for make, message in [
        (lambda: tv.Player(run, "array "), "is not a view"),
        (lambda: tv.Player(run.design), "needs a Run"),
        (lambda: tv.Player(run, cycle=run.cycles + 1), "from 0 to"),
        (lambda: setattr(player, "cycle", "end"), "from 0 to"),
    ]:
        with pytest.raises(tv.DesignError, match=message):
            make()


@pytest.mark.parametrize("target", ["npu2", "wormhole", "sparsecore", "coproc", "ipu"])
def test_a_report_is_whole_on_every_target(target):
    a = np.zeros((64, 64), "float32")
    run = ramped(tv.compile(tv.examples.kernels.add, a, a, a, target=target, vectorize=False))
    page = Page(tv.report(run).html)
    assert (
        [*page.stills, "code"]
        == page.views
        == ["graph", "array", "memory", "phases", "traffic", "code"]
    )
    assert f"{run.cycles:,} cycles" in page.text and "What limits the run" in page.text
    (recording,) = page.recordings
    assert recording["overview"]["end"] == run.cycles and recording["values"]
    links = (v for _, each in page.tags for k, v in each.items() if k.endswith(("src", "href")))
    assert all(link.startswith(("data:", "#")) for link in links)


def test_a_lookup_has_its_rows_and_a_coprocessor_its_statements():
    assert "lookup" in json.loads(tv.Player(ramped(dynamic_lookup()))._page)["views"]
    run = tv.simulate(queued_matmul(), data=False)
    code = json.loads(tv.Player(run, "code")._page)["code"]
    lines = {each[0] for each in code["statements"] if each}
    assert lines >= set(run.trace.spans.statement.tolist()) - {-1}


def test_a_report_of_a_failure_says_why():
    page = Page(tv.report(ramped(hung())).html)
    assert "Hung" in page.text and "Drain 48 elements" in page.text and "phases" in page.stills
    refused = tv.edits.update(tv.examples.split_join(), "w0", tile=(9, 9))
    page = Page(tv.report(ramped(refused)).html)
    assert "Not run" in page.text and page.recordings[0]["overview"] is None


def test_a_devices_later_run_has_a_report_without_buffers():
    device = tv.Device(tv.examples.split_join())
    *_, run = (device.run({"a": RAMP}) for _ in range(2))
    (recording,) = Page(tv.report(run).html).recordings
    assert recording["overview"]["end"] == run.cycles and not recording["values"]


def test_names_stay_text():
    design = msgspec.structs.replace(tv.edits.rename(hung(), "w0", NASTY), name=NASTY)
    page = Page(tv.report(ramped(design)).html)
    tags = [tag for tag, _ in page.tags]
    assert "b" not in tags and tags.count("script") == 1
    assert f"{NASTY} on npu1" in page.text and f"Worker '{NASTY}'" in page.text


def test_a_report_without_values_holds_none():
    run = tv.simulate(tv.examples.split_join(), {"a": np.full(48, 7654320, "int32")})
    for values in (True, False):
        page = Page(tv.report(run, values=values).html)
        assert ("7654321" in page.text.replace(",", "")) == values
        assert bool(page.recordings[0]["values"]) == values


def test_a_report_does_not_grow_with_the_trace(monkeypatch):
    monkeypatch.setattr(frames, "MOST_STEPS", 2000)
    runs = (tv.simulate(tv.examples.pipeline(2, count), data=False) for count in (500, 5000))
    short, long = (len(json.dumps(Page(tv.report(run).html).recordings)) for run in runs)
    assert long < 1.5 * short


def test_the_command_line_writes_a_report_of_a_failure_too(tmp_path):
    tv.save(hung(), design := tmp_path / "hung.tileviz.json")
    result = CliRunner().invoke(main, ["run", str(design), "--html", str(tmp_path / "out.html")])
    assert result.exit_code == 1
    assert "error: deadlock" in Page((tmp_path / "out.html").read_text("utf-8")).text
    with pytest.raises(tv.DesignError, match=r"End the name 'hung\.tileviz\.json' in \.html"):
        tv.report(ramped(hung())).save(design)
