"""The paper's claims, each beside a measure that is pooled over one model's tasks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import geometric_mean
from typing import Literal

from orchestrator.reporting import evidence
from orchestrator.reporting.evidence import Finding, Sample
from orchestrator.reporting.reports import Report
from orchestrator.selection import Comparison
from orchestrator.selection.statistics import ALPHA, pooled
from orchestrator.selection.strategies.controls import HINDSIGHT

Verdict = Literal["supported", "contradicted", "undecided"]
Unit = Literal["points", "ratio", "share"]
_ABOVE_0, _ABOVE_1, _BELOW_1 = (0.0, math.inf), (1.0, math.inf), (0.0, 1.0)
# IAP-mv's gain over the best single prompt, in points: on LLaMA-3-8B, and on Qwen-14B.
PAPER_GAINS = {
    "gsm8k": (1.82, 2.31),
    "svamp": (1.33, 1.33),
    "csqa": (3.44, 2.45),
    "tracking_shuffled_objects": (2.4, 2.3),
}


@dataclass(frozen=True)
class Claim:
    """The value, or its 95% interval, is None where the runs cannot give them."""

    source: str  # in the paper
    claim: str
    measure: str
    unit: Unit  # points are stored as a fraction of 1
    value: float | None
    ci_low: float | None
    ci_high: float | None
    questions: int
    verdict: Verdict


def judge(
    source: str,
    claim: str,
    measure: str,
    unit: Unit,
    found: Finding | None,
    holds: tuple[float, float],
) -> Claim:
    """Supported if the whole interval is where the claim `holds`; contradicted if none of it is."""
    if found is None:
        return Claim(source, claim, measure, unit, None, None, None, 0, "undecided")
    verdict: Verdict = "undecided"
    if holds[0] < found.ci_low and found.ci_high < holds[1]:
        verdict = "supported"
    elif found.ci_high < holds[0] or holds[1] < found.ci_low:
        verdict = "contradicted"
    return Claim(source, claim, measure, unit, *found, verdict)


def weigh_claims(reports: Sequence[Report], samples: Sequence[Sample]) -> list[Claim]:
    """For one model: each task's report, and a sample of the same run."""
    return [*_accuracy(reports), *_flows(samples), *_cost(reports), *_groups(samples)]


def pooled_over(reports: Sequence[Report], name: str, control: str) -> Comparison | None:
    """One strategy minus a control, over the questions of all the reports that compare them."""
    own = (one for report in reports for one in report.strategies if one.name == name)
    found = [paired for one in own if (paired := one.versus(control))]
    return pooled(found) if found else None


def _gain(
    source: str,
    claim: str,
    reports: Sequence[Report],
    winner: str,
    loser: str,
    by: float = 0.0,
) -> Claim:
    """A report holds a pair's comparison under one of the two, and as that one minus the other."""
    ahead, behind = pooled_over(reports, winner, loser), pooled_over(reports, loser, winner)
    paired, found = ahead or behind, None
    if paired:
        sign = 1 if ahead else -1
        low, high = sorted((sign * paired.ci_low, sign * paired.ci_high))
        found = Finding(sign * paired.difference + 0.0, low, high, paired.questions)
    judged = judge(source, claim, f"{winner} minus {loser}", "points", found, (by, math.inf))
    # With few disagreements, an interval can exclude zero while the exact test does not reject.
    if paired and (not by or judged.verdict == "supported") and (paired.p_cross_fit or 0) >= ALPHA:
        return replace(judged, verdict="undecided")
    return judged


def _accuracy(reports: Sequence[Report]) -> Iterator[Claim]:
    yield _gain("Table 1", "IAP-mv beats the best single prompt", reports, "iap-mv", HINDSIGHT)
    yield _gain("Table 1", "It does so by 2 points or more", reports, "iap-mv", HINDSIGHT, 0.02)
    for report in reports if len(reports) > 1 else ():
        gains = " and ".join(f"{gain:+.1f}" for gain in PAPER_GAINS.get(report.task or "", ()))
        claim = f"It gains on {report.task}" + f" (the paper: {gains})" * bool(gains)
        yield _gain("Table 1", claim, [report], "iap-mv", HINDSIGHT)
    yield _gain("Table 1", "IAP-mv beats OPRO", reports, "iap-mv", "opro")
    yield _gain("Table 1", "IAP-mv beats Self-Discover", reports, "iap-mv", "self-discover")
    yield _gain("Our control", "IAP-mv beats a plain vote", reports, "iap-mv", "vote")


def _flows(samples: Sequence[Sample]) -> Iterator[Claim]:
    names = ("i_qp", "i_qr", "i_pr")
    draws = ("prompt draws more on the question", "rationale draws more on the question")
    for flow, text in enumerate((*draws, "rationale draws more on the prompt")):
        found = evidence.right_over_wrong_within(samples, flow)
        measure = f"{names[flow]}, right over wrong, on the same question"
        yield judge(
            "Figure 2", f"In right reasoning, the {text}", measure, "ratio", found, _ABOVE_1
        )
    for flow, name in enumerate(names):
        found = evidence.right_over_wrong(samples, flow)
        claim, measure = (
            f"{name} is higher when the answer is right",
            "mean of right over mean of wrong",
        )
        yield judge("Figure 3", claim, measure, "ratio", found, _ABOVE_1)

    def by_depth(flow: int, top: str, bottom: str) -> Finding | None:
        return evidence.of_layers(samples, (flow, top), (flow, bottom))

    for claim, measure, found, holds in (
        (
            "i_qp peaks in shallow layers",
            "the shallowest third of layers over the others",
            by_depth(0, "shallow", "others"),
            _ABOVE_1,
        ),
        (
            "i_qr is low",
            "i_qr over i_qp",
            evidence.of_layers(samples, (1, "all"), (0, "all")),
            _BELOW_1,
        ),
        (
            "i_qr is flat, within a factor of 2",
            "its highest third of layers over its lowest",
            evidence.unevenness(samples, 1),
            (0.5, 2.0),
        ),
        (
            "i_pr rises with depth",
            "the deepest third of layers over the shallowest",
            by_depth(2, "deep", "shallow"),
            _ABOVE_1,
        ),
    ):
        yield judge("Figure 4", claim, measure, "ratio", found, holds)
    concentration, shallowness = evidence.of_heads(samples)
    yield judge(
        "Figure 5",
        "Particular heads carry the question's flows, while i_pr is spread",
        "the share in the strongest 5% of heads: i_qp's and i_qr's geometric mean over i_pr's",
        *("ratio", concentration, _ABOVE_1),
    )
    yield judge(
        "Figure 5",
        "Those heads are in shallow layers",
        "the shallowest third's share of those heads' i_qp and i_qr, against 50%",
        *("share", shallowness, (0.5, math.inf)),
    )


def _falls_somewhere(reports: Sequence[Report]) -> Claim:
    """One task is enough to support this claim, and it takes all of them to contradict it."""
    pair = (HINDSIGHT, "iap-ss")
    claim = partial(_gain, "Figure 6", "IAP-ss can fall below the best prompt")
    by_task = [(claim([report], *pair), report) for report in reports]
    measured = [(one, report.task) for one, report in by_task if one.value is not None]
    if not measured:
        return claim(reports, *pair)
    order = ("contradicted", "undecided", "supported")
    best, task = max(measured, key=lambda each: (order.index(each[0].verdict), each[0].value))
    return replace(best, measure=f"{best.measure}, on the task that most favours it: {task}")


def _cost(reports: Sequence[Report]) -> Iterator[Claim]:
    yield _gain("Figure 6", "IAP-mv is more accurate than IAP-ss", reports, "iap-mv", "iap-ss")
    yield _falls_somewhere(reports)
    yield _gain("Figure 6", "IAP-ss beats Self-Discover", reports, "iap-ss", "self-discover")
    for rival, title in (
        ("iap-ss", "IAP-ss"),
        ("self-discover", "Self-Discover"),
        ("opro", "OPRO"),
    ):
        ratios, questions = [], 0
        for report in reports:
            seconds = {one.name: one.seconds for one in report.strategies}
            if (ours := seconds.get("iap-mv")) and (theirs := seconds.get(rival)):
                ratios.append(ours / theirs)
                questions += report.questions
        measure = "IAP-mv's seconds over the other's, any search included"
        claim = f"IAP-mv is slower than {title}"
        found = evidence.over_tasks(ratios, questions)
        judged = judge("Figure 6", claim, measure, "ratio", found, _ABOVE_1)
        if ratios and not found:
            judged = replace(judged, value=geometric_mean(ratios), questions=questions)
        yield judged


def _groups(samples: Sequence[Sample]) -> Iterator[Claim]:
    measure = "IAP-mv's mean in pairs of groups, minus its mean in single groups"
    found = evidence.mixed_groups(samples)
    yield judge("Table 2", "Mixed groups of prompts help", measure, "points", found, _ABOVE_0)
