
import numpy as np
import pytest

import tileviz as tv
from tileviz.kernels import aie, matmul
from tileviz.layout import Pattern


def stored(matrix, block, transposed=False):
    if transposed:
        return stored(matrix.T, block[::-1])
    return matrix.ravel()[Pattern.tiles(matrix.shape, block).indices()]


@pytest.mark.parametrize("b_col_major", [False, True])
@pytest.mark.parametrize("c_col_major", [False, True])
def test_blocked_products_accumulate_and_wrap(b_col_major, c_col_major):
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(-(2**15), 2**15, s, np.int16) for s in ((8, 24), (24, 4), (8, 4)))
    out = stored(c, (4, 2), c_col_major)
    kernel = matmul.using(r=4, s=8, t=2, b_col_major=b_col_major, c_col_major=c_col_major)
    kernel(stored(a, (4, 8)), stored(b, (8, 2), b_col_major), out)
    assert out.tolist() == stored(c + a @ b, (4, 2), c_col_major).tolist()


def test_sizes_that_make_no_product_are_refused():
    with pytest.raises(tv.DesignError, match="not those of a matrix product"):
        matmul(np.ones(6), np.ones(6), np.ones(5))


def test_matvec_takes_its_matrix_transposed_in_pairs():
    a, x, out = (
        np.arange(24, dtype=np.int16).reshape(4, 6),
        np.int16(range(6)),
        np.ones(4, np.int32),
    )
    aie.matrices.matvec(a.view(np.int32).T.copy().view(np.int16), x, out)
    assert out.tolist() == (a @ x + 1).tolist()
