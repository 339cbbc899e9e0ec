import argparse
import importlib
import sys

import ml_dtypes
import pytest

import tileviz as tv
from tileviz.iron import installed, modules


def test_a_real_package_is_hidden_only_inside_the_block(tmp_path, monkeypatch):
    (tmp_path / "aie.py").write_text("REAL = True")
    monkeypatch.syspath_prepend(tmp_path)
    real = importlib.import_module("aie")
    try:
        with installed():
            assert importlib.import_module("aie.iron").ObjectFifo.__module__.startswith("tileviz")
        assert importlib.import_module("aie") is real
        assert "aie.iron" not in sys.modules
    finally:
        del sys.modules["aie"]


def test_the_device_is_put_back_after_a_block(iron):
    from aie.iron.device import NPU1Col2

    iron.set_current_device(NPU1Col2())
    with installed("npu2"):
        assert iron.get_current_device().cols == 8
    assert iron.ensure_current_device().cols == 2


@pytest.mark.parametrize("package", modules._PROVIDERS)
def test_every_offered_name_exists(iron, package):
    module = importlib.import_module(package)
    assert all(getattr(module, name) is not None for name in module.__all__)


def test_submodules_offer_their_packages_names(iron):
    import aie.iron.algorithms.reduce
    from aie.iron.dataflow.objectfifo import ObjectFifoLink
    from aie.iron.worker import Worker

    assert (Worker, ObjectFifoLink) == (iron.Worker, iron.ObjectFifoLink)
    assert aie.iron.algorithms.reduce.__name__ == "reduce"


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("from aie.iron import TileDma\nTileDma()", "aie.iron.TileDma"),
        ("from aie.dialects.aie import *\ntile(0, 2)", "aie.dialects.aie.tile"),
        ("import aie.ir as ir\nir.VectorType.get()", "aie.ir.VectorType.get"),
        ("from aie.iron import Flow\ntype('Mine', (Flow,), {})()", "aie.iron.Flow"),
        ("from aie.iron import Runtime\nRuntime().add_lock(None)", "Runtime.add_lock"),
        ("from aie.iron.device import XCVC1902\nXCVC1902()", "the Versal device XCVC1902"),
        ("from aie.iron import ObjectFiffo\nObjectFiffo()", "Did you mean ObjectFifo?"),
    ],
)
def test_what_is_lacking_imports_and_is_refused_where_it_is_used(iron, code, name):
    with pytest.raises(tv.DesignError) as refused:
        exec(compile(code, "mine.py", "exec"), {})
    (finding,) = refused.value.findings
    assert (finding.code, finding.file, finding.line) == ("unsupported", "mine.py", 2)
    assert name in finding.message


def test_short_type_names(iron):
    names = ["i8", "i16", "i32", "bf16", "f32"]
    assert [iron.dtype_to_str(iron.str_to_dtype(name)) for name in names] == names
    assert iron.str_to_dtype("bf16") is ml_dtypes.bfloat16


def test_devices(iron):
    from aie.dialects._aie_enum_gen import AIETileType
    from aie.iron.device import from_name

    device = from_name("npu2", n_cols=3)
    assert (type(device).__name__, device.cols, device.rows) == ("NPU2Col3", 3, 6)
    assert device.get_tile_type(2, 1) is AIETileType.MemTile
    with pytest.raises(ValueError, match="npu1 has 1 to 4 columns, not 5"):
        from_name("npu", n_cols=5)


def test_a_device_lists_its_tiles(iron):
    device = iron.NPU2Col2()
    assert [(tile.col, tile.row) for tile in device.get_mem_tiles()] == [(0, 1), (1, 1)]
    assert (len(device.get_compute_tiles()), len(device.get_shim_tiles())) == (8, 2)


def test_the_flags_of_a_host_program(iron):
    from aie.utils.hostruntime.argparse import add_runtime_args

    parser = argparse.ArgumentParser()
    add_runtime_args(parser, with_io_sizes=True)
    options = parser.parse_args(["--xclbin", "x", "-v", "2", "--out-size", "8", "--no-verify"])
    assert (options.verbosity, options.out_size, options.verify) == (2, 8, False)
    assert (options.kernel, options.trace_size) == ("MLIR_AIE", 0)


def test_names_are_offered_for_completion(iron):
    assert {"ObjectFifo", "jit", "zeros"} <= set(dir(iron))
