import numpy as np
import pytest

import tileviz as tv
from tests.compiler.running import ran
from tests.strategies.kernels import random_kernel
from tileviz.compiler import LoopSchedule
from tileviz.compiler.if_conversion import IfConverter
from tileviz.ir import nodes as n
from tileviz.ir.interpreter import evaluate
from tileviz.ir.walk import statements


@pytest.mark.parametrize("fixes_bounds", [False, True])
def test_a_converted_kernel_has_no_branches_and_gives_what_python_does(fixes_bounds):
    cases = [case for case in map(random_kernel, range(40)) if "tv.when" in case.source]
    assert len(cases) > 5
    for case in cases:
        design = tv.compile(case.kernel, *case.arrays.values(), target="sparsecore")
        typed = LoopSchedule.of(design).tiling.grid.typed
        converter = IfConverter(typed, fixes_bounds=fixes_bounds)
        flat = typed.with_body(tuple(converter.convert(typed.body)))
        memory = {name: array.copy() for name, array in case.arrays.items()}

        evaluate(flat.program, flat.types, memory)

        assert not any(isinstance(s, n.If) for s in statements(flat.body))
        for name, expected in case.expected().items():
            np.testing.assert_allclose(memory[name], expected, 1e-5, err_msg=case.source)


@pytest.mark.parametrize("target", ["npu1", "wormhole", "sparsecore", "ipu"])
def test_a_sum_that_is_skipped_keeps_the_sign_of_zero(target):
    @tv.kernel
    def add_positive(x, out):
        for i in tv.grid(8):
            out[i] = -x[i] * 0
            with tv.when(x[i] > 4):
                out[i] += x[i]

    x = np.arange(1, 9, dtype="float32")

    out = ran(add_positive, x, np.zeros_like(x), target=target)["out"]

    assert out.tobytes() == np.where(x > 4, x, np.float32(-0.0)).tobytes()
