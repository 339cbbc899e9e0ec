import numpy as np
import pytest

import tileviz as tv
from tileviz.layout.tiles import Tiles


@pytest.mark.parametrize("shape", [(64, 96), (33, 70), (1, 1)])
def test_four_faces_lie_in_tenstorrents_tilize_order(shape):
    tiles = Tiles.of(shape, 32, 16)
    r, c = np.indices(tiles.padded)
    tile = r // 32 * -(-shape[1] // 32) + c // 32
    lane = (r % 32 // 16 * 2 + c % 32 // 16) * 256 + r % 16 * 16 + c % 16
    assert (tiles.number((r, c)) == tile).all()
    assert (tiles.lane((r, c)) == lane).all()
    assert (tiles.address((r, c)) == tile * 1024 + lane).all()


def test_without_faces_the_order_is_that_of_the_tiled_pattern():
    addresses = Tiles.of((6, 12), (2, 4)).address(np.indices((6, 12)))
    assert (np.argsort(addresses, axis=None) == tv.Pattern.tiles((6, 12), (2, 4)).indices()).all()


@pytest.mark.parametrize(
    ("shape", "tile", "padded"),
    [(70, 32, (96,)), ((3, 5, 9), 4, (3, 8, 12)), ((3, 5, 9), (4,), (3, 5, 12))],
)
def test_sides_are_for_the_last_axes_and_every_address_is_used_once(shape, tile, padded):
    tiles = Tiles.of(shape, tile)
    assert tiles.padded == padded
    assert sorted(tiles.address(np.indices(padded)).flat) == list(range(np.prod(padded)))


@pytest.mark.parametrize(
    ("tile", "face", "words"),
    [(32, 12, "do not divide"), ((2, 2, 2), None, "more axes"), (0, None, "not a shape")],
)
def test_a_tiling_that_cannot_be_is_refused(tile, face, words):
    with pytest.raises(tv.DesignError, match=words):
        Tiles.of((64, 64), tile, face)
