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
    return f"{points:+.1f} [{low:+5.1f}, {high:+5.1f}]"


def p_value(paired: "Comparison | None") -> str:
    if paired is None or paired.p_adjusted is None:
        return ""
    return "<.001" if paired.p_adjusted < 0.001 else f"{paired.p_adjusted:.3f}"


def with_interval(value: float | None, low: float | None, high: float | None) -> str:
    if value is None or low is None or high is None:
        return ""
    return f"{value:.1%} [{100 * low:4.1f}, {100 * high:4.1f}]"
