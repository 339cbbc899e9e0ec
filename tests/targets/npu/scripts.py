"""Runs an exported IRON script through tileviz's IRON layer, on inputs of the caller's choice."""

import ast
import contextlib
import io

import numpy as np

import tileviz as tv
from tileviz.analysis import breakdown
from tileviz.targets.npu.export.lowering import lower_launches
from tileviz.trace import STATES


def busy(run):
    cores = [run.machine.core_of(worker.name) for worker in run.design.workers]
    return breakdown(run)[cores, STATES.index("busy")].sum()


def run_export(design, script, arrays):
    """Return a script's outputs, and its cores' busy cycles as a share of the design's.

    The script first passes its own check. The cycles of its C++ are estimated from that C++.
    """
    namespace = {"__name__": "exported"}
    with tv.iron.installed(), contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(script, "exported.py", "exec"), namespace)
        namespace["main"]()
        assert "PASS!" in printed.getvalue(), printed.getvalue()
        given = iter(arrays)
        tensors = {}
        for tensor in design.tensors:
            shape, dtype = tensor.type.shape, np.dtype(tensor.type.dtype)
            values = np.frombuffer(tensor.initial or bytes(tensor.type.nbytes), dtype).reshape(
                shape
            )
            values = next(given).astype(dtype).reshape(shape) if tensor.role == "input" else values
            padded = np.pad(values, tensor.padding or 0)
            tensors[tensor.name] = namespace["iron"].tensor(padded, dtype=dtype.type)
        launches = [each.with_cascades for each in lower_launches(design, pin=True).values()]
        names = [f.name for f in ast.parse(script).body if getattr(f, "decorator_list", None)]
        cycles = 0
        for name, launch in zip(names, launches, strict=True):
            cycles += busy(namespace[name](*(tensors[t.name] for t in launch.tensors)).run)
    outputs = [tensors[t.name].numpy()[t.interior] for t in design.tensors if t.role == "output"]
    return outputs, cycles / sum(busy(tv.simulate(each, data=False)) for each in launches)
