"""Compares `tv.check` with AMD's passes: `python -m tests.benchmarks.exports FIRST_SEED COUNT`.

It draws random designs until COUNT of them pass `tv.check` and export. See `tests.targets.npu.amd`
for the tools that it needs.
"""

import itertools
import sys
from collections import Counter

import tileviz as tv
from tests.strategies.npu_designs import random_design
from tests.targets.npu.amd import objections
from tileviz.findings import errors
from tileviz.targets import placed

FORMATS = ("mlir", "iron")
LIMITS = {"memory", "channels", "descriptors", "locks", "routing", "pattern"}
BATCH = 40


def features(design):
    """Return the names of the options that a design uses, and of the limits that it nears."""
    ends = [end for fifo in design.fifos for end in fifo.ends]
    used = {
        design.target[:4]: True,
        "compiled kernel": design.origin,
        "pins": not design.origin and any(w.tile != (None, None) for w in design.workers),
        "buffers": design.buffers,
        "barriers": design.barriers,
        "broadcast": any(len(fifo.consumers) > 1 for fifo in design.fifos),
        "odd sizes": any(fifo.type.nbytes % 32 for fifo in design.fifos),
        "repeats": any(fifo.repeat > 1 for fifo in design.fifos),
        "depths above 2": any(fifo.depth > 2 for fifo in design.fifos),
        "layouts": any(end.layout for end in ends),
        "padding": any(end.padding for end in ends),
        **{link.kind: True for link in design.links},
    }
    for usage in placed(design).machine.usage:
        if usage.limit > 1 and usage.need >= 0.9 * usage.limit:
            used[f"90% of a tile's {usage.resource}"] = True
    return [name for name, is_used in used.items() if is_used]


def exported(first_seed, tally):
    """Yield each design's seed, the codes of its errors, and its exports."""
    for seed in itertools.count(first_seed):
        design = random_design(seed)
        codes = design and {finding.code for finding in errors(tv.check(design))}
        if design is None or codes - LIMITS:
            tally["refused for another reason"] += 1
            continue
        try:
            texts = {format: tv.emit(design, format) for format in FORMATS}
        except tv.DesignError as refusal:
            tally[f"{'refused' if codes else 'passed'}, and has no export"] += 1
            print(f"{seed}: no export: {refusal.findings[0].message}")
            continue
        if not codes:
            tally.update(["passed", *(f"passed, with {name}" for name in features(design))])
        yield seed, codes, texts


def main(first_seed, count):
    tally = Counter()
    cases = exported(first_seed, tally)
    while tally["passed"] < count:
        batch = list(itertools.islice(cases, min(BATCH, count - tally["passed"])))
        verdicts = [objections(each, [texts[each] for *_, texts in batch]) for each in FORMATS]
        for (seed, codes, _), *said in zip(batch, *verdicts, strict=True):
            ours = f"refused for {min(codes)}" if codes else "passed"
            for format, objection in zip(FORMATS, said, strict=True):
                tally[f"{ours}: AMD {'rejects' if objection else 'accepts'} {format}"] += 1
                if bool(objection) != bool(codes):
                    print(f"{seed}: {ours}, {format}: {objection or 'accepted'}", flush=True)
    for what, number in sorted(tally.items()):
        print(f"{number:5}  {what}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
