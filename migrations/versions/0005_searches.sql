-- What a search needs to go on with no command running, beside its baseline's settings and its log.
-- The questions are here in full, because a worker's machine may lack the task's files.
-- The row is deleted when the search ends.
CREATE TABLE ledger.search_plans (
    baseline_id integer PRIMARY KEY REFERENCES ledger.baselines ON DELETE CASCADE,
    training json NOT NULL,  -- the instances that the search sees
    evaluation json NOT NULL,  -- the instances of the baseline's own run
    seen bigint[] NOT NULL,  -- the codes of the questions that its prompts are found on
    skip_failed boolean NOT NULL
);

-- A paused run that starts by itself once the runs and baselines of these names have stopped.
ALTER TABLE ledger.runs ADD waits_for text[];
CREATE INDEX runs_held ON ledger.runs (id) WHERE waits_for IS NOT NULL;

-- Whoever pauses, cancels or resumes such a run overrules its wait.
CREATE FUNCTION ledger.end_wait() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.waits_for := NULL;
    RETURN NEW;
END $$;
CREATE TRIGGER end_wait BEFORE UPDATE OF state ON ledger.runs
    FOR EACH ROW WHEN (OLD.waits_for IS NOT NULL) EXECUTE FUNCTION ledger.end_wait();

CREATE OR REPLACE VIEW public.baselines AS
SELECT
    b.name,
    b.owner,
    b.method,
    b.task,
    b.split,
    b.model,
    b.settings,
    b.training AS training_ids,
    b.run_id IS NULL AS searching,
    p.text AS prompt,
    cost.jobs AS search_jobs,
    cost.tokens AS search_tokens,
    cost.seconds AS search_seconds,
    b.created_at,
    CASE
        WHEN b.run_id IS NOT NULL THEN 'done'
        WHEN stop.reason IS NOT NULL THEN 'stopped'
        WHEN carrier.waits_for IS NOT NULL THEN 'waiting'
        ELSE CAST(carrier.state AS text)
    END AS search_state,
    stop.reason AS search_error
FROM ledger.baselines b
LEFT JOIN ledger.runs r ON r.id = b.run_id
LEFT JOIN ledger.prompts p ON p.id = r.prompt_ids[1]
LEFT JOIN ledger.runs carrier ON carrier.kind = 'search' AND carrier.parent = b.name
CROSS JOIN LATERAL (
    SELECT coalesce(sum(jobs), 0) AS jobs,
           CAST(coalesce(sum(generated_tokens), 0) AS bigint) AS tokens,
           coalesce(sum(seconds), 0) AS seconds
    FROM ledger.search_log WHERE baseline_id = b.id
) AS cost
CROSS JOIN LATERAL (
    SELECT CASE
        WHEN b.run_id IS NOT NULL THEN NULL
        WHEN NOT EXISTS (SELECT FROM ledger.search_plans WHERE baseline_id = b.id) THEN
            'The search of ' || b.name || ' has stopped, because an earlier release started it '
            || 'and stored no plan for the workers. The same command that started it carries it on.'
        WHEN carrier.id IS NULL THEN
            'The search of ' || b.name || ' has stopped, because the run of its current stage was '
            || 'deleted. The same command that started it carries it on.'
        ELSE carrier.error
    END AS reason
) AS stop;

COMMENT ON COLUMN public.baselines.search_state IS 'active, waiting (for its turn in an experiment), paused, cancelled, stopped or done. The baseline''s run starts when the search is done.';
COMMENT ON COLUMN public.baselines.search_error IS 'Why the search has stopped, and how to carry it on; NULL in any other state.';
COMMENT ON COLUMN public.runs.growing IS 'Whether more jobs may follow: it is a live run that may yet gain items, or a stage of a search.';

-- No search that is already here has a plan.
UPDATE ledger.runs carrier SET growing = true, state = 'paused', error = b.search_error
FROM public.baselines b WHERE carrier.kind = 'search' AND carrier.parent = b.name;
