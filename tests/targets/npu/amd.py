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

# Runs each script on no chip, and prints the MLIR of each design that it calls.
_TRACER = """
import contextlib, json, sys
from aie.utils.callabledesign import CallableDesign

CallableDesign.__call__ = lambda design, *tensors: modules.append(str(design.as_mlir(*tensors)))
results = []
for script in json.load(sys.stdin):
    modules, problem = [], "The script never called its design."
    try:
        with contextlib.suppress(SystemExit), contextlib.redirect_stdout(None):  # its check fails
            exec(compile(script, "exported.py", "exec"), {"__name__": "__main__"})
    except Exception as error:
        modules, problem = [], repr(error)
    results.append({"mlir": "\\n// -----\\n".join(modules)} if modules else {"error": problem})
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
    options.append("--split-input-file")
    done = subprocess.run(
        [AIE_OPT, *options, "-o", os.devnull], input=mlir, capture_output=True, encoding="utf-8"
    )
    # Some passes report an error and carry on.
    if said := re.search(r"error: (.*)", done.stderr):
        return said[1]
    return f"aie-opt crashed with status {done.returncode}" if done.returncode else None
