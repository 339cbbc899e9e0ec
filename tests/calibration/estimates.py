"""Compares the estimated costs of C++ kernels with their measured ones.

Run `python -m tests.calibration.estimates`, with MLIR_AIE_DIR set to a checkout of mlir-aie 1.4.

The traces are of a later library, which has tuned code for npu1. For npu2 it still had release
1.4's loops in the kernels of `_COMPARABLE`. Every third kernel of the table, in the order of their
names, was held out before any estimate was made.
"""

import re
from pathlib import Path

import numpy as np

import tileviz as tv
from tests.calibration import kernels, npu
from tests.calibration.fitting import percentiles
from tests.calibration.measured import read_table
from tests.sim import test_vectorised_workers as bodies
from tileviz.compiler.cycles import program_cycles
from tileviz.iron import costs, installed, models
from tileviz.iron.language.external import ExternalFunction
from tileviz.iron.library import kernels as library
from tileviz.kernels.estimate import estimate

SHARED = Path(__file__).parents[3] / "shared"

_TIMER = 2**18  # a longer trace may have wrapped round
_CONVOLUTION = (32, 64, 64)  # the factories' width, and channels in and out
# The numbers that each kernel is called with, where they are not just its first array's size.
_COMPARABLE = {
    **dict.fromkeys(["bitwise_and", "bitwise_or", "gray2rgba", "filter2d", "passthrough", "relu"]),
    **dict.fromkeys(["reduce_add", "reduce_max", "reduce_min", "compute_max", "scale", "mv"]),
    "add_weighted": (1920, 8192, 8192, 0),
    "threshold": (1920, 100, 255, 0),
    "rgba2gray": (1920,),
    "mul_add": (1,),
    "conv2dk1": (*_CONVOLUTION, 8),
    "conv2dk1_skip": (32, 128, 64, 8, 1),
    "conv2dk1_skip_init": (*_CONVOLUTION, 32, 8, 1, 8),
    "conv2dk3": (*_CONVOLUTION, 3, 3, 1, 8, 0),
    "conv2dk14": (224, 4, 16, 14, 8),
    "bn_fc_relu_ui16_pad": (1, 1280, 1280, 8, 8),
}
_ON_BOTH_CHIPS = ("passthrough", "scale")
_NOT_IN_RELEASE = [("mv", "bfloat16"), ("conv2dk3", "int8_uint8")]  # the second does not compile
_BODIES = {name: getattr(bodies, name) for name in ("add", "relu", "softmax", "layer_norm")}
_ABSOLUTE = """
#include <aie_api/aie.hpp>
extern "C" void absolute(int8_t *x, int8_t *out) {
  for (int i = 0; i < 1024; i += 16) aie::store_v(out + i, aie::abs(aie::load_v<16>(x + i)));
}
"""


def estimated(kernel, target, numbers=None, change=str):
    """Return the estimate for a declared kernel, after `change` has rewritten its source."""
    text = change(kernel.code.read())
    compiled = models._compiled(kernel.external, kernel.code, text)
    types = kernel.external.parameters
    given = iter(numbers or [types[0].size])
    args = [costs.made_up(t.shape, t.dtype, 1) if t.shape else next(given) for t in types]
    loops = costs.counted_loops(costs.counting(compiled), args)
    return estimate(loops, tv.chip(target).vector_unit.issue)


def traced(table):
    """Yield the kernel, the name, the estimate and the measurement of each of mlir-aie's rows."""
    for row in table:
        name, target, measured = row["kernel"], row["device"], int(row["median_cycles"])
        is_same_source = name in _COMPARABLE and (target == "npu2" or name in _ON_BOTH_CHIPS)
        if is_same_source and measured < _TIMER and (name, row["dtype"]) not in _NOT_IN_RELEASE:
            numbers = (0,) if row["options"] == "add" else _COMPARABLE[name]
            with installed(target):
                cycles = estimated(kernels.declared(row), target, numbers)
            yield name, f"{target} {name} {row['size']} {row['dtype']}", cycles, measured


def published(shared):
    """Yield the same for npu1's timings by mlir-aie's guide, NPUEval and ignite-xdna."""

    def without_hints(text):
        return re.sub(r"AIE_LOOP_MIN_ITERATION_COUNT\(\d+\)", "", text)

    for row in npu.measurements(shared).values():
        with installed("npu1"):
            if product := re.fullmatch(r"kernel-(bf16|i8)-(\d+)x(\d+)x(\d+)", row["id"]):
                dtypes = ("bfloat16", "float32") if product[1] == "bf16" else ("int8", "int32")
                kernel = library.mm(*map(int, product.groups()[1:]), *dtypes)
                name, cycles = "mm", estimated(kernel, "npu1")
            elif row["id"] in ("vsm-scalar", "vsm-vec", "vsm-vec-hints"):
                kernel = library.scale(vectorized=row["id"] != "vsm-scalar")
                change = without_hints if row["id"] == "vsm-vec" else str
                name, cycles = "scale", estimated(kernel, "npu1", change=change)
            elif row["id"] == "npueval-abs":
                types = [library.vector(1024, np.int8)] * 2
                kernel = ExternalFunction("absolute", source_string=_ABSOLUTE, arg_types=types)
                name, cycles = "abs", estimated(kernel, "npu1")
            else:
                continue
        yield name, f"npu1 {row['id']}", cycles, float(row["value"])


def vectorised_errors(shared):
    """Return the error of a vectorised worker against each trace of the same kernel."""
    errors = []
    for row in read_table(shared, "mlir-aie-kernel-cycles"):
        if (body := _BODIES.get(row["kernel"])) and row["size"] == "1024":
            design = bodies.mapped(body, body.__code__.co_argcount - 1, target=row["device"])
            (worker,), chip = design.workers, tv.chip(row["device"])
            busy = program_cycles(
                worker.program, design.parameter_types(worker), chip, vectorize=True
            )
            releases = len(design.fifos) * chip.costs.release
            errors.append((busy - releases) / int(row["median_cycles"]) - 1)
    return errors


def main(shared=SHARED):
    table = read_table(shared, "mlir-aie-kernel-cycles")
    held_out = sorted({row["kernel"].removesuffix("_sized") for row in table})[2::3]
    found = [*traced(table), *published(shared)]
    for is_held_out in (False, True):
        errors = []
        for kernel, name, cycles, measured in found:
            if (kernel in held_out) == is_held_out:
                errors.append(cycles / measured - 1)
                print(f"{name:48} {measured:8,.0f} {cycles:8,} {errors[-1]:+6.0%}")
        median, ninetieth, worst = percentiles(errors)
        kind = "held-out" if is_held_out else "fitted"
        print(f"{len(errors)} {kind} rows: {median:.1%}, {ninetieth:.0%}, {worst:.0%}\n")


if __name__ == "__main__":
    main()
