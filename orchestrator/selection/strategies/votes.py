"""Votes that need no fitting, and so no labelled questions."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from orchestrator.selection import deciding
from orchestrator.selection.deciding import Selection
from orchestrator.selection.grid import Floats, Grid, Ints
from orchestrator.selection.rules import Rule, check_threshold


@dataclass(frozen=True)
class Vote(Rule):
    name, place, by_subject = "vote", 30, True

    kind: Literal["vote"] = "vote"

    def decide(self, answers: Ints, values: Floats) -> Selection:
        return deciding.weighted_vote(answers, values)

    def voters(self, values: Floats) -> list[int]:
        return deciding.unbarred(values)

    def why(self, answers: Ints, values: Floats, chosen: int) -> str:
        votes, rival = deciding.tally(answers, values, chosen)
        tie = "; the tie went to the earliest prompt" if votes == rival else ""
        return f"Of {(answers >= 0).sum()} answers, {votes:.0f} agreed{tie}."


@dataclass(frozen=True)
class SelfConsistency(Vote):
    """The vote among the samples of a run's first prompt (Wang et al., 2023)."""

    name, place, by_subject = "self-consistency", 31, True

    kind: Literal["self-consistency"] = "self-consistency"  # type: ignore[assignment]

    @classmethod
    def unfitted(cls, prompts: tuple[int, ...], threshold: float | None = None) -> Rule:
        return cls(prompts[:1])

    @classmethod
    def suits(cls, samples: int) -> bool:
        return samples > 1


@dataclass(frozen=True)
class ProbabilityVote(Vote):
    """Each answer votes with the probability that the model gave to its first token."""

    name, place, by_subject = "weighted-vote", 32, False

    # Stored calibrations have the kind "weighted-vote" for the rule of learned-mv.
    kind: Literal["probability-vote"] = "probability-vote"  # type: ignore[assignment]

    def values(self, grid: Grid) -> Floats:
        logprob = grid.known_logprob()
        return np.where(logprob > -np.inf, np.exp(logprob), -np.inf)

    def why(self, answers: Ints, values: Floats, chosen: int) -> str:
        weight, rival = deciding.tally(answers, values, chosen)
        return f"The answer's probabilities sum to {weight:.3g}, against {rival:.3g} for the next."


@dataclass(frozen=True)
class EarlyVote(Vote):
    """The plain vote, stopped once an answer is far enough ahead or can no longer be overtaken.

    Between two equally likely answers, the r votes that remain would move the lead by about √r.
    A lead of half that, and of at least 2, settles the question.
    """

    name, place, sequential, by_subject = "early-vote", 33, True, False

    kind: Literal["early-vote"] = "early-vote"  # type: ignore[assignment]
    threshold: float | None = None  # It stops at a lead above this. None is the rule above.

    def __post_init__(self) -> None:
        check_threshold(self.threshold)

    def decide(self, answers: Ints, values: Floats) -> Selection:
        leads, remaining = deciding.leads(answers, values), np.arange(answers.shape[1])[::-1]
        ahead = leads >= np.maximum(2, np.sqrt(remaining) / 2)
        if self.threshold is not None:
            ahead = leads > self.threshold
        return deciding.vote_until(answers, values, ahead | deciding.clinched(answers))

    def why(self, answers: Ints, values: Floats, chosen: int) -> str:
        votes, rival = deciding.tally(answers, values, chosen)
        return (
            f"The vote stopped after job {len(answers)}, when this answer had {votes:.0f} of the "
            f"votes and the next had {rival:.0f}."
        )
