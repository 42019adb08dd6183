"""A run whose rationales were written elsewhere, and are only read and measured here."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from orchestrator.candidates import Candidate, list_candidates
from orchestrator.errors import BadSetting, IapError
from orchestrator.prompts.texts import UNSTORABLE
from orchestrator.spec import DEFAULT_PROMPTS, MOST_SAMPLES, SAMPLING, RunSpec, Supplied
from orchestrator.tasks import Instance, Split
from orchestrator.wording import counted, near_match

LONGEST = 1_000_000  # characters of one text
_NOT_WITH_RATIONALES = (*SAMPLING, "max_new_tokens", "generator", "strategy", "calibration")

Texts = Mapping[tuple[str, Candidate], str]  # by instance id and candidate


@dataclass(frozen=True)
class Supply:
    texts: Texts
    instances: Sequence[Instance]  # those of the split that have a text


def check_supply(spec: RunSpec, split: Split) -> Supply:
    for name in _NOT_WITH_RATIONALES:
        if getattr(spec, name) != getattr(RunSpec, name):
            raise BadSetting(name, "does not apply to rationales that are supplied. Leave it out.")
    known = {one.id for one in split.instances}
    texts: dict[tuple[str, Candidate], str] = {}
    for one in spec.rationales or ():
        key = one.instance_id, Candidate(one.prompt_id, one.sample)
        if one.instance_id not in known:
            raise IapError(
                f"There is a rationale for {one.instance_id[:100]!r}, which is not a question of "
                f"{split.task} ({split.name}).{near_match(one.instance_id[:100], known)} Check "
                f"--task and --split; `iapctl task show {split.task}` lists the ids."
            )
        if fault := _fault(one, repeated=key in texts):
            raise IapError(f"The rationale for question {key[0]!r} and prompt {key[1]} {fault}.")
        texts[key] = one.text
    if not texts:
        raise IapError("No rationale is supplied. Give a row for each question and prompt.")
    named = {instance for instance, _ in texts}
    return Supply(texts, [one for one in split.instances if one.id in named])


def _fault(one: Supplied, repeated: bool) -> str | None:
    if repeated:
        return "is given twice. Keep one, or number them in a column `sample`"
    if not 0 <= one.sample < MOST_SAMPLES:
        return f"has a sample that is not from 0 to {MOST_SAMPLES - 1:,}"
    if len(one.text) > LONGEST:
        return f"has {len(one.text):,} characters, and the limit is {LONGEST:,}"
    if UNSTORABLE.search(one.text):
        return "has a NUL character or bytes that are not valid text. Remove them"
    return None


def with_supplied_prompts(spec: RunSpec, supply: Supply) -> RunSpec:
    """The prompts are those that have rationales, unless the spec names some."""
    if spec.prompts != DEFAULT_PROMPTS:
        return spec
    ids = sorted({candidate.prompt_id for _, candidate in supply.texts})
    return replace(spec, prompts=",".join(map(str, ids)))


def complete_grid(
    supply: Supply, instances: Sequence[Instance], prompt_ids: Sequence[int]
) -> tuple[int, list[str]]:
    """How many samples there are, and the texts in the order of the run's items."""
    samples = 1 + max(
        (one.sample for _, one in supply.texts if one.prompt_id in prompt_ids), default=0
    )
    candidates = list_candidates(prompt_ids, samples)
    for instance in instances:
        if missing := [one for one in candidates if (instance.id, one) not in supply.texts]:
            raise IapError(
                f"Question {instance.id!r} has no rationale for prompt {missing[0].prompt_id}, "
                f"sample {missing[0].sample}. Every question needs {counted(samples, 'sample')} of "
                "each prompt, numbered from 0. Add the row, drop the question, or give --prompts."
            )
    return samples, [supply.texts[one.id, each] for one in instances for each in candidates]


def digest(supply: Supply, prompt_ids: Sequence[int]) -> str:
    """What tells one run's rationales from another's. It does not depend on --limit or --seed."""
    own = sorted(entry for entry in supply.texts.items() if entry[0][1].prompt_id in prompt_ids)
    return hashlib.sha256(json.dumps(own).encode()).hexdigest()[:12]
