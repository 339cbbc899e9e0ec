"""Breaks working designs in small ways. Each hang must be laid at the right door."""

import random
from collections import Counter

from msgspec.structs import replace

import tileviz as tv
from tests.strategies.graphs import random_case
from tileviz.design import edits
from tileviz.design.links import link_pool
from tileviz.design.sequence import host_sequence
from tileviz.ir import nodes as n
from tileviz.ir.walk import rewrite, statements


def _changed(program, old, new):
    return replace(program, body=rewrite(program.body, lambda s: new if s is old else [s]))


def drop_release(design, chance):
    worker = chance.choice(design.workers)
    release = chance.choice(
        [s for s in statements(worker.program.body) if isinstance(s, n.Release)]
    )
    return edits.update(
        design, worker.name, program=_changed(worker.program, release, [])
    ), worker.name


def _change_fill(design, chance, change):
    sequence = host_sequence(design)
    fill = chance.choice(
        [s for s in sequence.program.body if getattr(s, "direction", "") == "fill"]
    )
    fifos = tuple(
        replace(f, producer=replace(f.producer, layout=None)) if design.is_host(f.producer) else f
        for f in design.fifos
    )
    sequence = replace(sequence, program=_changed(sequence.program, fill, change(fill)))
    return replace(design, fifos=fifos, sequence=sequence), design.bound(sequence)[
        fill.channel
    ].name


def drop_fill(design, chance):
    return _change_fill(design, chance, lambda fill: [])


def shorten_fill(design, chance):
    def shorter(fill):
        length = tv.Pattern(fill.sizes, fill.strides).length
        return [replace(fill, sizes=(chance.randrange(4, length, 4),), strides=(1,))]

    return _change_fill(design, chance, shorter)


def shrink_depth(design, chance):
    fifo = chance.choice([fifo for fifo in design.fifos if fifo.depth > 1])
    return edits.update(design, fifo.name, depth=1), fifo.name


def shift_offset(design, chance):
    link = chance.choice([link for link in design.links if link.kind != "forward"])
    offsets = [share.offset for share in link_pool(design, link).shares]
    offsets[-1] += chance.choice([-4, 4])
    return edits.update(design, link.name, offsets=offsets), link.name


def mutants(count):
    for seed in range(count):
        design, inputs, _ = random_case(seed)
        if tv.simulate(design, data=False).ok:
            for mutate in (drop_release, drop_fill, shorten_fill, shrink_depth, shift_offset):
                try:
                    yield seed, mutate.__name__, inputs, *mutate(design, random.Random(seed))
                except IndexError:
                    continue  # this design has nothing of that kind


def test_every_mutant_that_fails_names_the_mutated_node():
    hangs, refusals = Counter(), Counter()
    for seed, kind, inputs, design, culprit in mutants(120):
        run = tv.simulate(design, inputs)
        failures = [finding for finding in run.findings if finding.severity == "error"]
        assert not failures or any(culprit in finding.nodes for finding in failures), (seed, kind)
        (hangs if any(f.code == "deadlock" for f in failures) else refusals)[kind] += bool(failures)
    assert min(hangs[kind] for kind in ("drop_release", "drop_fill", "shorten_fill")) > 40
    assert min((hangs + refusals)[kind] for kind in ("shrink_depth", "shift_offset")) > 3
