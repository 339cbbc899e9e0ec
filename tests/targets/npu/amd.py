"""Puts exports through AMD's own tools: the passes that `aiecc` runs, and IRON's Python.

`aie-opt` must be on PATH. For IRON scripts, MLIR_AIE_PYTHON names a Python that has mlir-aie 1.4.
"""

import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

AIE_OPT = shutil.which("aie-opt")
PYTHON = os.environ.get("MLIR_AIE_PYTHON")

PASSES = """builtin.module(
    aie.device(aie-place-tiles), lower-affine, aie-canonicalize-device,
    aie.device(
        aie-objectFifo-stateful-transform, aie-objectFifo-unroll{default-dynamic=true},
        aie-assign-lock-ids, aie-assign-bd-ids, aie-lower-cascade-flows,
        aie-assign-tile-controller-ids),
    aie-generate-column-control-overlay{route-shim-to-tile-ctrl=false},
    aie.device(aie-assign-buffer-addresses, aie-assign-core-link-files),
    aie-scf-to-control-flow,
    aie.device(
        aie-create-pathfinder-flows, aie-materialize-bd-chains,
        aie-substitute-shim-dma-allocations, aie-unroll-runtime-sequence-loops, canonicalize,
        aie-decompose-large-dma-bd, aie-lower-dynamic-bd-pool, canonicalize,
        aie-assign-runtime-sequence-bd-ids, aie-dma-tasks-to-npu, aie-lower-dma-channel-reset,
        aie-dma-to-npu, aie-lower-set-lock))"""

# Runs each script until it calls its design, and prints that design's MLIR.
_TRACER = """
import json, sys
from aie.utils.callabledesign import CallableDesign

class Traced(Exception):
    pass

def trace(design, *tensors):
    raise Traced(design.as_mlir(*tensors))

CallableDesign.__call__ = trace
results = []
for script in json.load(sys.stdin):
    try:
        exec(compile(script, "exported.py", "exec"), {"__name__": "__main__"})
        results.append({"error": "The script never called its design."})
    except Traced as traced:
        results.append({"mlir": str(traced)})
    except Exception as error:
        results.append({"error": repr(error)})
json.dump(results, sys.stdout)
"""


def objections(format, texts):
    """Return AMD's first error for each export, or None for one that it accepts."""
    traced = _traced(texts) if format == "iron" else [{"mlir": text} for text in texts]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(lambda each: each.get("error") or _objection(each["mlir"]), traced))


def _traced(scripts):
    done = subprocess.run(
        [PYTHON, "-c", _TRACER], input=json.dumps(scripts), capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _objection(mlir):
    options = ["--pass-pipeline=" + re.sub(r"\s", "", PASSES), "--mlir-disable-threading"]
    done = subprocess.run(
        [AIE_OPT, *options, "-o", os.devnull], input=mlir, capture_output=True, encoding="utf-8"
    )
    # Some passes report an error and carry on.
    if said := re.search(r"error: (.*)", done.stderr):
        return said[1]
    return f"aie-opt crashed with status {done.returncode}" if done.returncode else None
