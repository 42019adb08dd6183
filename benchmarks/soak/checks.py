"""What a lab must hold once the faults are over. Each check lists the things that break it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks.rig import Rig, gold, question
from benchmarks.soak import model, users
from orchestrator.measures import FLOWS
from orchestrator.store.arrays import Flows, read_flows
from workers.engine.records import Request

Damage = dict[str, list[str]]

_AT_ONCE = 1000  # results whose flows are in memory together
UNFINISHED = """
    SELECT format('%s has %s of %s jobs', run, done, items) FROM runs
    WHERE done + failed < items OR growing
    UNION ALL SELECT name || ' is searching' FROM baselines WHERE searching
"""
_JOBS = "SELECT 'job ' || j.id FROM ledger.jobs j LEFT JOIN ledger.outputs o ON o.job_id = j.id"
_QUERIES = {
    "lost": f"""
        {_JOBS} WHERE j.state = 'done' AND o.job_id IS NULL
        UNION ALL
        SELECT format('%s has %s results for %s finished jobs', run, coalesce(stored, 0), done)
        FROM runs LEFT JOIN (SELECT run, count(*) AS stored FROM results GROUP BY run) r USING (run)
        WHERE coalesce(stored, 0) < done
    """,
    "doubled": f"""
        {_JOBS} WHERE j.state <> 'done' AND o.job_id IS NOT NULL
        UNION ALL
        SELECT format('%s, question %s, prompt %s', run, instance_id, prompt_id) FROM results
        GROUP BY run, instance_id, prompt_id, sample HAVING count(*) > 1
    """,
    "stuck": f"""
        {UNFINISHED}
        UNION ALL SELECT 'job ' || job_id || ' is still in the backlog' FROM ledger.backlog
    """,
    "failed": "SELECT format('job %s: %s', id, error) FROM ledger.jobs WHERE state = 'failed'",
    "partly submitted": """
        SELECT format('%s has %s jobs', run, items) FROM runs
        WHERE kind = 'task' AND run NOT LIKE 'live-%'
          AND items <> instances * cardinality(prompt_ids) * samples
    """,
}
# The SQL function is a second implementation of the strategy, apart from the one that ran live.
_REPLAY = """
    SELECT format('%s, question %s: ran %s jobs and chose job %s; a replay gives %s and %s',
                  CAST(:run AS text), instance_id, jobs, live.job_id, prompts_tried, replay.job_id)
    FROM (SELECT instance_id, count(*) AS jobs FROM results WHERE run = :run GROUP BY 1) AS ran
    FULL JOIN (SELECT * FROM selections WHERE run = :run) AS live USING (instance_id)
    FULL JOIN iap_ss(:run, :threshold) AS replay USING (instance_id)
    WHERE NOT coalesce(jobs = prompts_tried AND jobs = cardinality(live.ran), false)
       OR live.job_id IS DISTINCT FROM replay.job_id
"""


def inspect(rig: Rig, accepted: Sequence[str], deleted: Sequence[str]) -> Damage:
    """`accepted` and `deleted` are the runs that commands said they had stored and removed."""
    damage = {name: [row[0] for row in rig.rows(query)] for name, query in _QUERIES.items()}
    present = {row.run for row in rig.rows("SELECT run FROM runs")}
    damage["lost"] += [f"run {name}" for name in accepted if name not in present]
    return damage | {
        "not deleted": [f"run {name}" for name in deleted if name in present],
        "wrong": list(_wrong_results(rig)),
        "unlike their replay": list(_unlike_replay(rig)),
        "broken searches": list(_broken_searches(rig)),
    }


def _wrong_results(rig: Rig) -> Iterator[str]:
    """The stand-in's results follow from their jobs, so each can be made again."""
    rows = rig.rows(
        """
        SELECT run, job_id, question, prompt, sample, token_ids, answer, settings, measures
        FROM results
        JOIN (SELECT run, settings, measures FROM runs WHERE kind = 'task') r USING (run)
        """
    )
    for start in range(0, len(rows), _AT_ONCE):
        some = rows[start : start + _AT_ONCE]
        flows: dict[int, Flows] = {}
        with rig.lab.database.snapshot() as connection:
            read_flows(connection, [row.job_id for row in some], "head", flows.__setitem__)
        for row in some:
            measures = (FLOWS,) if FLOWS in row.measures else ()
            settings = row.settings | {"sample": row.sample, "measures": measures}
            made = model.expected(Request(row.question, row.prompt, "number", **settings))
            its_flows = made.saliency.flows if made.saliency else np.empty(0)
            same = (tuple(row.token_ids), row.answer) == (made.token_ids, made.answer)
            if not (same and np.array_equal(flows.get(row.job_id, []), its_flows)):
                yield f"job {row.job_id} of {row.run}"


def _unlike_replay(rig: Rig) -> Iterator[str]:
    for run, instances in rig.rows("SELECT run, instances FROM runs WHERE run LIKE 'live-%'"):
        yield from (row[0] for row in rig.rows(_REPLAY, run=run, threshold=users.THRESHOLD))
        chosen = rig.value("SELECT count(*) FROM selections WHERE run = :run", run=run)
        if chosen != instances:
            yield f"{run} has {chosen} choices for {instances} questions"


def _broken_searches(rig: Rig) -> Iterator[str]:
    logs = defaultdict(list)
    for row in rig.rows("SELECT * FROM search_log ORDER BY position"):
        logs[row.baseline].append(row)
    searches = rig.rows(
        """
        SELECT name, method, prompt, training_ids, r.settings, r.done, r.instances
        FROM baselines LEFT JOIN runs r ON r.run = name
        """
    )
    for search in searches:
        log = logs[search.name]
        if not search.done or search.done != search.instances:
            yield f"{search.name} has no finished run"
        elif [row.position for row in log] != list(range(len(log))):
            yield f"{search.name} has a gap in its log"
        elif search.method == "opro":
            yield from (f"{search.name} {problem}" for problem in _opro_problems(search, log))
        elif [row.stage for row in log] != ["select", "adapt", "implement"]:
            yield f"{search.name} does not have each stage once"


def _opro_problems(search: Any, log: Sequence[Any]) -> Iterator[str]:
    proposed = [row for row in log if row.stage == "propose"]
    scored = [row for row in log if row.stage == "score"]
    whole = dict.fromkeys(range(1, users.STEPS + 1), users.PROPOSALS)
    if Counter(row.step for row in proposed) != whole:
        yield "does not have each proposal once"
    kept = [(row.step, row.text) for row in proposed if row.note is None]
    if [(row.step, row.text) for row in scored[1:]] != kept:
        yield "does not have one score for each proposal that it kept"
    numbers = [int(one) for one in search.training_ids]
    for row in scored:
        asked = (
            Request(question(n), row.text, "number", measures=(), **search.settings)
            for n in numbers
        )
        answers = (model.expected(request).answer for request in asked)
        right = sum(answer == gold(n) for answer, n in zip(answers, numbers, strict=True))
        if not np.isclose(row.accuracy, right / len(numbers)):
            yield f"has a wrong score at position {row.position}"
    if not scored or search.prompt != max(scored, key=lambda row: row.accuracy).text:
        yield "did not end with its best prompt"
