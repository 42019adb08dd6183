-- The ways in which jobs leave a batch. A batch's jobs change only under a lock on the batch's row,
-- which nobody holds beyond one statement.

-- Returns those of the batches that still exist.
CREATE FUNCTION ledger.lock_batches(tokens uuid[]) RETURNS uuid[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT token FROM ledger.batches WHERE token = ANY (tokens) ORDER BY token FOR UPDATE
    );
END $$;

-- Call this after jobs have left these batches. A batch ends with its last job.
CREATE FUNCTION ledger.recount(tokens uuid[], ids bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE ledger.batches SET held = (SELECT count(*) FROM ledger.jobs WHERE batch = token)
    WHERE token = ANY (tokens);
    DELETE FROM ledger.batches WHERE token = ANY (tokens) AND held = 0;
    PERFORM ledger.note(ids);
END $$;

-- Mark jobs as done, or as failed with an error. This is the fence: unless each job still carries
-- its token, it raises, and the results that its transaction has written are undone.
CREATE FUNCTION ledger.finish(tokens uuid[], ids bigint[], reasons text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    ours uuid[] := ledger.lock_batches(tokens);
    finished integer;
BEGIN
    UPDATE ledger.jobs j
    SET state = CAST(CASE WHEN reason IS NULL THEN 'done' ELSE 'failed' END AS ledger.job_state),
        errors = errors + CAST(reason IS NOT NULL AS integer), error = reason, batch = NULL
    FROM unnest(tokens, ids, reasons) AS ending (token, job_id, reason)
    WHERE j.id = ending.job_id AND j.batch IS NOT DISTINCT FROM ending.token;
    GET DIAGNOSTICS finished = ROW_COUNT;
    IF finished < cardinality(ids) THEN
        RAISE integrity_constraint_violation USING MESSAGE = 'A job has left its batch.';
    END IF;
    UPDATE ledger.workers SET crashes = 0
    WHERE id = (SELECT worker_id FROM ledger.batches WHERE token = ours[1]) AND crashes > 0;
    PERFORM ledger.recount(ours, ids);
END $$;

-- Put batches' jobs back in the queue: all of them, or those listed. It counts against none.
CREATE FUNCTION ledger.release(tokens uuid[], ids bigint[] DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    ours uuid[] := ledger.lock_batches(tokens);
    released bigint[];
BEGIN
    WITH changed AS (
        UPDATE ledger.jobs SET state = 'queued', batch = NULL
        WHERE batch = ANY (ours) AND (ids IS NULL OR id = ANY (ids)) RETURNING id
    )
    SELECT array_agg(id) INTO released FROM changed;
    PERFORM ledger.recount(ours, released);
END $$;

-- End batches that raised an error or, without a reason, lost their lease. Any of their jobs may be
-- the cause, so all become suspects. Only a job that was alone gets a strike, and three fail it.
CREATE FUNCTION ledger.blame(tokens uuid[], reason text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    ours uuid[] := ledger.lock_batches(tokens);
    blamed bigint[];
BEGIN
    WITH changed AS (
        UPDATE ledger.jobs j
        SET lost_leases = lost_leases + CAST(reason IS NULL AS integer),
            errors = errors + CAST(reason IS NOT NULL AS integer),
            strikes = strikes + alone,
            state = CAST(CASE WHEN strikes + alone >= 3 THEN 'failed' ELSE 'queued' END
                         AS ledger.job_state),
            error = CASE WHEN alone = 1 THEN coalesce(reason,
                'Its worker died or stopped answering 3 times while running this job alone. '
                'The worker''s log may say why; running out of memory is a common cause.') END,
            batch = NULL
        FROM ledger.batches b, CAST(b.exclusive AND b.size = 1 AS integer) AS alone
        WHERE b.token = ANY (ours) AND j.batch = b.token RETURNING j.id
    )
    SELECT array_agg(id) INTO blamed FROM changed;
    -- Crashes that are ten minutes apart are not taken to have the same cause.
    UPDATE ledger.workers SET last_crash_at = now(), (crashes, first_crash_at) = (
        SELECT CASE WHEN goes_on THEN crashes + 1 ELSE 1 END,
               CASE WHEN goes_on THEN first_crash_at ELSE now() END
        FROM (SELECT crashes > 0 AND last_crash_at > now() - interval '10 min' AS goes_on) AS streak
    )
    WHERE id = ANY (ARRAY(SELECT worker_id FROM ledger.batches WHERE token = ANY (ours)));
    PERFORM ledger.recount(ours, blamed);
END $$;

-- Deal with whatever has been left lying. Anybody may call this at any time, and it passes over
-- the rows that are locked.
CREATE FUNCTION ledger.sweep(grace interval) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    lost uuid[];
    deaf uuid[];
    unwanted uuid[];
BEGIN
    -- After an outage of Postgres every lease is over, and healthy workers need a moment to renew.
    UPDATE ledger.batches SET lapsed_at = clock_timestamp() WHERE token = ANY (ARRAY(
        SELECT token FROM ledger.batches
        WHERE claimed AND lease_until < clock_timestamp() AND lapsed_at IS NULL
        FOR UPDATE SKIP LOCKED
    ));
    PERFORM ledger.blame(ARRAY(
        SELECT token FROM ledger.batches WHERE claimed AND lapsed_at < clock_timestamp() - grace
        FOR UPDATE SKIP LOCKED
    ));

    SELECT array_agg(token), array_agg(worker_id) INTO lost, deaf FROM (
        SELECT token, worker_id FROM ledger.batches
        WHERE NOT claimed AND lease_until < clock_timestamp() FOR UPDATE SKIP LOCKED
    ) AS unclaimed;
    PERFORM ledger.release(lost);
    UPDATE ledger.workers
    SET missed_at = coalesce(missed_at, clock_timestamp()),
        resting_until = clock_timestamp() + interval '1 s'
    WHERE id = ANY (ARRAY(
        SELECT id FROM ledger.workers WHERE id = ANY (deaf) FOR NO KEY UPDATE SKIP LOCKED
    ));

    -- The jobs of a run that is paused, cancelled or deleted stop, unless an active run needs them.
    unwanted := ARRAY(
        SELECT token FROM ledger.batches b
        WHERE NOT EXISTS (SELECT FROM ledger.runs WHERE id = b.run_id AND state = 'active')
        FOR UPDATE SKIP LOCKED
    );
    PERFORM ledger.release(unwanted, ARRAY(
        SELECT id FROM ledger.jobs j WHERE batch = ANY (unwanted) AND NOT EXISTS (
            SELECT FROM ledger.backlog b JOIN ledger.runs r ON r.id = b.run_id
            WHERE b.job_id = j.id AND r.state = 'active'
        )
    ));

    -- A request for a token map travels as a run, which is over when its one job has ended.
    DELETE FROM ledger.runs WHERE id = ANY (ARRAY(
        SELECT id FROM ledger.runs r
        WHERE kind = 'token_map' AND next_position IS NULL
          AND NOT EXISTS (SELECT FROM ledger.backlog WHERE run_id = r.id)
        FOR UPDATE SKIP LOCKED
    ));

    -- A model that could not be downloaded may work later.
    DELETE FROM ledger.refusals WHERE (worker_id, model_id, of_server) IN (
        SELECT worker_id, model_id, of_server FROM ledger.refusals
        WHERE refused_at < now() - interval '10 minutes' FOR UPDATE SKIP LOCKED
    );
END $$;

UPDATE ledger.batches b SET
    owner = (SELECT owner FROM ledger.runs WHERE id = b.run_id),
    lapsed_at = (SELECT missed_at FROM ledger.workers
                 WHERE id = b.worker_id AND b.lease_until < now()),
    (held, needs_server) = (
        SELECT count(*), coalesce(bool_or(settings ->> 'generator' = 'server'), false)
        FROM ledger.jobs WHERE batch = b.token
    );
