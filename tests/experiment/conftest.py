from tests.baselines.conftest import hand, sums

__all__ = ["hand", "sums"]
