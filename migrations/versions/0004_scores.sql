-- A hash of the run's instance ids in order, if a user named them. NULL for a seeded sample.
ALTER TABLE ledger.runs ADD listed text;

-- A user's own scores. They belong to a run, and not to its jobs, which other runs may share.
CREATE TABLE ledger.scores (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id integer NOT NULL REFERENCES ledger.runs ON DELETE CASCADE,
    name text NOT NULL,
    added_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (run_id, name)
);

-- An item without a value has no row. NaN sorts above infinity, so the check refuses it too.
CREATE TABLE ledger.score_values (
    score_id integer REFERENCES ledger.scores ON DELETE CASCADE,
    position integer,
    value double precision NOT NULL CHECK (value > '-Infinity' AND value < 'Infinity'),
    PRIMARY KEY (score_id, position)
);

CREATE VIEW public.scores AS
SELECT r.name AS run, n.name AS instance_id, j.prompt_id, j.sample, i.job_id, s.name, v.value
FROM ledger.scores s
JOIN ledger.runs r ON r.id = s.run_id
JOIN ledger.score_values v ON v.score_id = s.id
JOIN ledger.items i ON i.run_id = s.run_id AND i.position = v.position
LEFT JOIN ledger.instances n ON n.id = i.instance_id
LEFT JOIN ledger.jobs j ON j.id = i.job_id;

COMMENT ON VIEW public.scores IS 'A row for each score that a user added to a run, and each item that has a value of it. Join it to results on run, instance_id, prompt_id and sample.';
COMMENT ON COLUMN public.scores.run IS 'The run''s name.';
COMMENT ON COLUMN public.scores.instance_id IS 'The instance''s id within its split.';
COMMENT ON COLUMN public.scores.prompt_id IS '1 to 9 are the paper''s prompts.';
COMMENT ON COLUMN public.scores.sample IS 'Which sample of its prompt this is, from 0.';
COMMENT ON COLUMN public.scores.job_id IS 'The item''s job. Other runs may share it, and have other scores.';
COMMENT ON COLUMN public.scores.name IS 'The score''s name.';
COMMENT ON COLUMN public.scores.value IS 'A finite number. A higher one is better.';
