-- Each of these has one row to lock. Any role can take an advisory lock, and even a lock on a table
-- that it may not change, by preparing a statement. Locking a row needs the right to write.
-- orchestrator/store/locks.py says who takes which lock, and for how long.
CREATE TABLE ledger.catalogue_lock (only_row boolean PRIMARY KEY CHECK (only_row));
CREATE TABLE ledger.scheduler_lock (only_row boolean PRIMARY KEY CHECK (only_row));
INSERT INTO ledger.catalogue_lock VALUES (true);
INSERT INTO ledger.scheduler_lock VALUES (true);

-- Jobs whose state may disagree with the backlog. Whoever changes either of the two adds a note in
-- the same transaction, and ledger.settle acts on it. Writers therefore never wait for each other.
CREATE TABLE ledger.job_notes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_ids bigint[] NOT NULL,
    in_bulk boolean NOT NULL,  -- It is one of many that a single command has left.
    noted_at timestamptz NOT NULL,
    due_at timestamptz NOT NULL DEFAULT clock_timestamp()
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 500);
CREATE INDEX job_notes_kind ON ledger.job_notes (in_bulk, id);

-- When each owner was last given a batch of each model.
CREATE TABLE ledger.turns (
    model_id integer,
    owner text,
    served_at timestamptz NOT NULL,
    PRIMARY KEY (model_id, owner)
);

ALTER TABLE ledger.runs
    ADD next_position integer,  -- No queued job lies before this. It is NULL if none is queued.
    ADD needs_server boolean NOT NULL DEFAULT false,  -- A generation server is to write that job.
    ADD waiting_since timestamptz NOT NULL DEFAULT now();  -- when it last gained something to do
-- Runs that agree in the first four columns form a lane. Only the first run of a lane is ever read.
CREATE INDEX runs_waiting ON ledger.runs
    (model_id, owner, urgent, needs_server, priority DESC, served_at NULLS FIRST, id)
    WHERE state = 'active' AND next_position IS NOT NULL;

-- With a foreign key, deleting a large run would hold up the workers that have its jobs.
ALTER TABLE ledger.batches
    DROP CONSTRAINT batches_run_id_fkey,
    ADD owner text,  -- of its run
    ADD held integer NOT NULL DEFAULT 0,  -- how many of its jobs are unfinished
    ADD needs_server boolean NOT NULL DEFAULT false,
    ADD lapsed_at timestamptz,  -- when its lease was first seen to be over
    SET (fillfactor = 50, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 500);
CREATE INDEX batches_worker ON ledger.batches (worker_id);

-- The room that is left in each page lets a worker report a full disk without needing a new page.
ALTER TABLE ledger.workers
    ADD resting_until timestamptz,  -- It missed a message, so the others get a turn at those jobs.
    ADD reported_at timestamptz NOT NULL DEFAULT now(),  -- by the process that holds the model
    ADD progress_at timestamptz NOT NULL DEFAULT now(),  -- of its last step of work, or of loading
    ADD stored_at timestamptz NOT NULL DEFAULT now(),  -- of its last result, or when it was last idle
    ADD trouble text,  -- why it cannot store its results, or cannot get jobs
    ADD crashes integer NOT NULL DEFAULT 0,  -- how often it has lost jobs since it last finished one
    ADD first_crash_at timestamptz,
    ADD last_crash_at timestamptz,
    SET (fillfactor = 30);

-- Compressing a rationale's token ids takes longer than storing the rest of its result.
ALTER TABLE ledger.texts SET (toast_tuple_target = 8160);

-- No query filters on these, and ANALYZE would spend as long on their elements as storing them took.
ALTER TABLE ledger.flows
    ALTER layer_qp SET STATISTICS 0, ALTER layer_qr SET STATISTICS 0, ALTER layer_pr SET STATISTICS 0,
    ALTER head_qp SET STATISTICS 0, ALTER head_qr SET STATISTICS 0, ALTER head_pr SET STATISTICS 0;
ALTER TABLE ledger.texts ALTER token_ids SET STATISTICS 0, ALTER token_logprobs SET STATISTICS 0;
ALTER TABLE ledger.measures ALTER elements SET STATISTICS 0;

-- ledger.settle does the work of both.
DROP FUNCTION ledger.mark_due, ledger.note_outputs CASCADE;

-- An item is finished once it has left the backlog and no failed measurement stands in its place.
CREATE OR REPLACE VIEW ledger.measured_items AS
SELECT * FROM ledger.items i
WHERE NOT EXISTS (
    SELECT FROM ledger.measurings m WHERE m.run_id = i.run_id AND m.position = i.position
) AND NOT EXISTS (
    SELECT FROM ledger.backlog b WHERE b.run_id = i.run_id AND b.position = i.position
);

-- It has no foreign key, because a run's history outlasts the run.
CREATE TABLE ledger.history (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id integer,
    run text NOT NULL,
    owner text NOT NULL,
    action text NOT NULL,
    detail text,
    actor text NOT NULL,
    host text NOT NULL,
    over_http boolean NOT NULL,
    at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX history_run ON ledger.history (run_id);
CREATE TRIGGER immutable BEFORE UPDATE ON ledger.history EXECUTE FUNCTION ledger.refuse_change();

CREATE VIEW public.run_history AS
SELECT run, owner, at, actor, action, detail, host, over_http FROM ledger.history;

COMMENT ON VIEW public.run_history IS 'A row for each time that somebody created, changed or deleted a run. The rows stay after the run is deleted.';
COMMENT ON COLUMN public.run_history.run IS 'The run''s name. A later run may have the name of a deleted one.';
COMMENT ON COLUMN public.run_history.owner IS 'The run''s owner.';
COMMENT ON COLUMN public.run_history.at IS 'When it happened.';
COMMENT ON COLUMN public.run_history.actor IS 'Who did it: the IAP_OWNER or the login name of their process.';
COMMENT ON COLUMN public.run_history.action IS 'One of submitted, resubmitted, imported, rescored, paused, cancelled, resumed, retried, measured, prioritised, stopped and deleted.';
COMMENT ON COLUMN public.run_history.detail IS 'What changed, such as the old and the new priority, or the error that stopped the run.';
COMMENT ON COLUMN public.run_history.host IS 'The machine on which that process ran.';
COMMENT ON COLUMN public.run_history.over_http IS 'Whether it was a request to iapctl serve. The actor is then the user who runs the service.';
