import numpy as np
import pytest
from msgspec.structs import replace

import tileviz as tv
from tests.compiler.running import numbers
from tests.targets.ipu.programs import evaluated, on_ipu, refused, sync_count
from tileviz.design.model import TileMap
from tileviz.examples import kernels
from tileviz.targets import TARGETS


@pytest.mark.parametrize(
    ("kernel", "shapes", "syncs"),
    [
        (kernels.add, [(5, 7, 3)] * 3, 1),
        (kernels.transpose, [(9, 14), (14, 9)], 2),
        (kernels.row_sum, [(9, 14), (9,)], 1),
        (kernels.matmul, [(9, 5), (5, 14), (9, 14)], 2),
        (kernels.softmax, [(9, 14)] * 2, 1),
        (kernels.stencil, [(9, 14)] * 2, 2),
        (kernels.windows, [(70,)] * 2, 1),
    ],
)
def test_the_default_mapping_exchanges_only_where_a_kernel_must(kernel, shapes, syncs):
    arrays = [numbers(*shape, dtype="float32") for shape in shapes]
    design = on_ipu(kernel, *arrays)
    inputs = dict(zip((tensor.name for tensor in design.tensors), arrays, strict=True))
    expected = evaluated(kernel, inputs)["out"]
    np.testing.assert_allclose(tv.simulate(design, inputs)["out"], expected, rtol=1e-6)
    assert sync_count(design) == syncs


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"cores": 4}, [[0, 0, 1, 1], [0, 0, 1, 1], [2, 2, 3, 3], [2, 2, 3, 3]]),
        ({"tile": (1, 2), "cores": 3}, [[0, 0, 1, 1], [2, 2, 0, 0], [1, 1, 2, 2], [0, 0, 1, 1]]),
        ({"mapping": {"a": 7}}, [[7] * 4] * 4),
        ({"mapping": {"a": range(8, 10)}}, [[8] * 4] * 2 + [[9] * 4] * 2),
        ({"mapping": {"a": [[5, 5, 5, 1]]}}, [[5, 5, 5, 1]] * 4),
    ],
)
def test_mappings_are_kept_in_the_design_and_its_file(options, expected, tmp_path):
    design = on_ipu(kernels.transpose, numbers(4, 4), numbers(4, 4), **options)
    tv.save(design, tmp_path / "design.json")
    assert tv.load(tmp_path / "design.json") == design
    assert tv.ipu.tiles(design, "a").tolist() == expected
    again = TARGETS["ipu"].options_of(design)._asdict()
    again = {option: again[option] for option in ("tile", "cores", "sync", "mapping")}
    assert on_ipu(kernels.transpose, numbers(4, 4), numbers(4, 4), **again) == design


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ([0], "Give the mapping by name"),
        ({"b": 0}, "mapping= names 'b', and the kernel has 'a' and 'out'."),
        ({"a": 1472}, "'a' is mapped to tile 1,472. Use 0 to 1,471."),
        ({"a": [0, -1]}, "mapped to tile -1"),
        ({"a": 0.5}, "must be a tile's number"),
        ({"a": [[0], [1, 2]]}, "must be a tile's number"),
        ({"a": range(5)}, "cannot be cut into that many blocks"),
    ],
)
def test_a_bad_mapping_is_refused(mapping, message):
    a = numbers(4, 4)
    assert message in refused(kernels.transpose, a, a, mapping=mapping).message


@pytest.mark.parametrize(
    "mapping",
    [None, TileMap(((2,), (4,))), TileMap(((4, 2), (4,))), TileMap(((4,), (4,)), (1472,))],
)
def test_a_damaged_mapping_is_a_finding(mapping):
    design = on_ipu(kernels.transpose, numbers(4, 4), numbers(4, 4))
    tensors = (replace(design.tensors[0], mapping=mapping), design.tensors[1])
    assert [f.code for f in tv.check(replace(design, tensors=tensors))] == ["structure"]


def test_a_tile_holds_624_kib_with_its_copies_of_other_tiles_elements():
    fits, over = (np.empty((rows, 256), np.int32) for rows in (312, 313))
    halves = {"a": 0, "b": 0, "out": 1}
    on_ipu(kernels.add, fits[:208], fits[:208], fits[:208], mapping=halves)
    finding = refused(kernels.transpose, over, over.T, mapping={"a": 0, "out": 1})
    assert finding.code == "memory" and finding.message.startswith(
        "Tile 1 needs 641,024 bytes of memory and has 638,976: out 320,512, exchange buffers"
    )
    on_ipu(kernels.transpose, fits, fits.T, mapping={"a": 0, "out": 1})


def test_what_is_far_too_large_is_refused_before_it_is_all_listed():
    huge, wide = np.broadcast_to(np.int32(0), (10**5, 10**5)), np.empty((32, 200_000), np.int32)
    assert refused(kernels.transpose, huge, huge).message.startswith("The tensors take 80,000,")
    finding = refused(kernels.row_sum, wide, wide[:, 0], mapping={"a": [range(100, 200)]})
    assert finding.code == "memory" and "needs at least 800,000 bytes of 'a'" in finding.message


def test_a_design_whose_last_window_overhangs_is_saved(tmp_path):
    @tv.kernel
    def doubled(a, out):
        for t in tv.grid(7):
            out.window(16, t)[:] = a.window(16, t)[:] * 2

    design = on_ipu(doubled, numbers(100), numbers(100))
    tv.save(design, tmp_path / "design.json")
    assert tv.load(tmp_path / "design.json") == design
