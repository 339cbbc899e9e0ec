import pytest

import tileviz as tv


def test_an_example_blames_the_line_that_called_it():
    with pytest.raises(tv.DesignError) as refusal:
        tv.examples.queued_matmul(size=100)
    assert refusal.value.findings[0].file == __file__
