"""Accuracies, differences and p-values, as a table shows them."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestrator.selection import Comparison, StrategyResult


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def accuracy(result: "StrategyResult") -> str:
    return with_interval(result.accuracy, result.ci_low, result.ci_high)


def difference(paired: "Comparison | None") -> str:
    if paired is None:
        return ""
    points, low, high = (100 * each for each in (paired.difference, paired.ci_low, paired.ci_high))
    return f"{points:+z.1f} [{low:+z5.1f}, {high:+z5.1f}]"


def p_value(paired: "Comparison | None") -> str:
    return p_text(paired.p_adjusted if paired else None)


def p_text(p: float | None) -> str:
    return "" if p is None else "<.001" if p < 0.001 else f"{p:.3f}"


def cost(value: float | None, decimals: int) -> str:
    return "" if value is None else f"{value:.{decimals}f}"


def label(result: "StrategyResult") -> str:
    return result.name + " (found nothing)" * bool(result.search and result.search.found_nothing)


def with_interval(value: float | None, low: float | None, high: float | None) -> str:
    if value is None or low is None or high is None:
        return ""
    return f"{value:.1%} [{100 * low:4.1f}, {100 * high:4.1f}]"
