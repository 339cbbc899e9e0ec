"""Host programs that load an xclbin, run on a design in its place."""

import builtins
import os
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import tileviz as tv
from tests.iron.designs import one_worker
from tileviz.cli import main

DESIGN = """
    import sys
    import numpy as np
    from aie.iron.algorithms import transform
    print(transform(lambda x: x + int(sys.argv[1]), np.ndarray[(64,), np.dtype[np.int32]]))
"""
START = "import os, sys, numpy as np; a = np.arange(64, dtype=np.int32)\n"
PYXRT = """
def run(path, a):
    import pyxrt
    assert os.path.exists(path)
    words = np.fromfile("build/insts.bin", np.uint32)
    device, binary = pyxrt.device(0), pyxrt.xclbin(path)
    device.register_xclbin(binary)
    context = pyxrt.hw_context(device, binary.get_uuid())
    kernel = pyxrt.kernel(context, binary.get_kernels()[0].get_name())
    sizes = words.nbytes, a.nbytes, 512, 1
    code, x, y, spare = (pyxrt.bo(device, n, pyxrt.bo.host_only, kernel.group_id(3)) for n in sizes)
    x.write(a.tobytes(), 0)
    state = kernel(3, code, words.size, x, y, spare).wait()
    assert state == pyxrt.ert_cmd_state.ERT_CMD_STATE_COMPLETED
    return np.frombuffer(y.map(), np.int32)[:64]
"""
HOSTS = {
    "pyxrt": PYXRT + "sys.exit(int((run('build/final.xclbin', a) != a + 5).any()))",
    "2025": """
from aie.utils.xrt import setup_aie, execute
app = setup_aie("final.xclbin", "insts.txt", (64,), np.int32, None, None, (64,), np.int32)
assert (execute(app, a) == a + 5).all()
""",
    "2026": """
import aie.iron as iron, aie.utils.test as test_utils
from aie.utils import DefaultNPURuntime
opts = test_utils.create_npu_kernel(test_utils.create_default_argparser().parse_args())
tensors = [iron.tensor(a), iron.zeros(64, dtype=np.int32)]
sys.exit(DefaultNPURuntime.run_test(opts.npu_kernel, tensors, {1: a + 5}))
""",
}


@pytest.fixture
def tileviz(script, tmp_path, monkeypatch):
    script(DESIGN)
    monkeypatch.chdir(tmp_path)

    def invoke(command, host, *designs):
        options = [word for design in designs for word in ("--design", design)]
        return CliRunner().invoke(main, [command, str(script(START + host, "host.py")), *options])

    return invoke


@pytest.mark.parametrize("host", HOSTS.values(), ids=HOSTS)
def test_the_hosts_own_check_decides(tileviz, host, tmp_path):
    opened = builtins.open
    assert tileviz("run", host, "design.py 5").exit_code == 0
    assert tileviz("run", host, "design.py 6").exit_code == 1
    assert tileviz("check", host, "design.py 6").exit_code == 0
    assert builtins.open is opened
    assert not os.path.exists("final.xclbin")


def test_each_xclbin_gets_its_own_design(tileviz):
    host = PYXRT + "print(run('x/two.xclbin', run('x/one.xclbin', a))[0])"
    result = tileviz("run", host, "one.xclbin=design.py 1", "tw*.xclbin=design.py 20")
    assert result.stdout == "21\n"
    assert (
        "No design was given for x/two.xclbin"
        in tileviz("run", host, "one.xclbin=design.py 1").stderr
    )
    assert (
        "which file each design is for" in tileviz("run", host, "design.py 1", "design.py 2").stderr
    )


def test_a_buffer_that_the_design_overruns_is_an_error(tileviz):
    result = tileviz("run", PYXRT + "run('final.xclbin', a[:32])", "design.py 5")
    assert result.exit_code == 1
    assert "moves 64 elements" in " ".join(result.stderr.split())


@pytest.mark.parametrize(("line", "status"), [("c[c > 0].max()", 0), ("print(undefined)", 1)])
def test_check_forgives_arithmetic_on_outputs_that_it_left_out(tileviz, line, status):
    host = f"{PYXRT}c = run('final.xclbin', a)\n{line}"
    assert tileviz("check", host, "design.py 5").exit_code == status


def test_what_compile_returns_can_be_loaded(iron):
    from aie.utils import NPUKernel

    def step(x, out):
        out[:] = x

    a, c = np.arange(8, dtype=np.int32), np.zeros(8, np.int32)
    NPUKernel(*one_worker(iron, step).compile())(a, c)
    assert c.tolist() == a.tolist()


def test_loaded_needs_a_design():
    with pytest.raises(tv.DesignError, match=r"tv\.iron\.load"), tv.iron.loaded("design.py"):
        pass


def test_pytest_takes_a_design(script, tmp_path):
    script(DESIGN)
    script(f"{START}{PYXRT}def test_it(): assert run('a.xclbin', a)[1] == 6", "test_host.py")
    command = ["-m", "pytest", "-p", "tileviz.iron.pytest_plugin", "--design=design.py 5"]
    done = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in done.stdout
