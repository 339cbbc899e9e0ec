"""The text of each language, for designs that the other tests here also run.

To accept a change, delete the file and run this twice: the first run writes it, and fails.
"""

from pathlib import Path

import pytest

import tileviz as tv
from tests.emit import designs

FOLDER = Path(__file__).parent / "golden"
CASES = [
    *((tv.examples.split_join, format) for format in ("iron", "mlir", "python", "dot")),
    *((make, format) for make in designs.FEATURES for format in ("iron", "mlir")),
    (designs.parameters, "python"),
    (designs.stock_threshold, "iron"),
    (designs.stock_threshold, "mlir"),
]


@pytest.mark.parametrize(("make", "format"), CASES)
def test_the_text_is_unchanged(make, format):
    text, file = tv.emit(make(), format), FOLDER / f"{make.__name__}.{format}.txt"
    if not file.exists():
        file.write_text(text, encoding="utf-8")
        pytest.fail(f"Wrote {file.name}. Read it, and run this again.")

    assert text == file.read_text(encoding="utf-8")
