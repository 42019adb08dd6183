from cli import formatting
from orchestrator.selection import Comparison


def test_a_difference_that_rounds_to_zero_has_no_minus_sign():
    assert formatting.difference(Comparison(9, -1e-17, -0.0004, -0.0)) == "+0.0 [ +0.0,  +0.0]"
    assert formatting.difference(Comparison(9, -0.001, -0.2, 0.1)) == "-0.1 [-20.0, +10.0]"
