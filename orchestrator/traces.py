"""A trace is what a generator hands to a measurer: a job's tokens, and where its parts lie."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Spans:
    """Half-open indices into the token ids."""

    q_start: int
    q_end: int
    p_start: int
    p_end: int
    r_start: int


@dataclass(frozen=True)
class Trace:
    """It does not matter who wrote the tokens. Flows ignore those after the answer step."""

    token_ids: tuple[int, ...]  # input and output
    spans: Spans
    answer_step: int  # the index of the token that holds the answer's first character
    choices: int = 0  # how many the question has
