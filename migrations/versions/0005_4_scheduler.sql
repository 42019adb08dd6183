-- Which jobs a worker gets next. This runs inside the database, so that the scheduler's lock is
-- never held while a client thinks, or while a packet crosses a network. Its cost grows with the
-- number of workers and owners, and not with the number of runs or jobs that wait.

CREATE FUNCTION ledger.can_take(w ledger.workers, model integer, of_a_server boolean)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (w.server IS NOT NULL OR NOT of_a_server)
        AND (w.serves IS NULL OR (SELECT name FROM ledger.models WHERE id = model) = ANY (w.serves))
        AND NOT EXISTS (
            SELECT FROM ledger.refusals
            WHERE worker_id = w.id AND model_id = model AND (of_a_server OR NOT of_server)
        );
END $$;

-- How many jobs a worker runs together. A server's jobs are counted apart from the others, so
-- that a slow server holds up none of those.
CREATE FUNCTION ledger.capacity(w ledger.workers, of_a_server boolean) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN greatest(w.capacity, CASE WHEN of_a_server THEN w.server_requests END);

-- The other workers that could soon start on more jobs of the model that `w` has loaded. One that
-- has not loaded it counts as having the capacity of `w`, and only while it is idle or has just
-- begun to load, because a download may take many minutes.
CREATE FUNCTION ledger.hungry_peers(w ledger.workers, of_a_server boolean)
RETURNS TABLE (capacity integer, held bigint) LANGUAGE sql STABLE AS $$
    SELECT size.capacity, load.held
    FROM ledger.workers p,
    LATERAL (
        SELECT coalesce(sum(held), 0) AS held, bool_or(model_id <> w.model_id) AS of_another_model
        FROM ledger.batches WHERE worker_id = p.id
    ) AS load,
    LATERAL (SELECT CASE WHEN p.model_id = w.model_id AND p.activity IS NULL
                         THEN ledger.capacity(p, of_a_server)
                         ELSE ledger.capacity(w, of_a_server) END AS capacity) AS size
    WHERE p.id <> w.id AND p.alive_until > now() AND p.reported_at > now() - interval '10 s'
      AND p.trouble IS NULL AND (p.missed_at IS NULL OR p.resting_until < now() - interval '20 s')
      AND CASE WHEN load.held >= size.capacity THEN false
               WHEN NOT ledger.can_take(p, w.model_id, of_a_server) THEN false
               WHEN p.activity IS NULL THEN load.of_another_model IS NOT TRUE
               ELSE p.model_id = w.model_id AND p.model_since > now() - interval '15 s' END
$$;

-- How many jobs of a model are queued. It counts no further than `enough`.
CREATE FUNCTION ledger.count_queued(model integer, of_a_server boolean, enough bigint)
RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT count(*) FROM (
        SELECT FROM ledger.runs r, LATERAL (
            SELECT FROM ledger.queued_jobs(r.id, r.next_position) LIMIT enough
        ) AS job
        WHERE r.state = 'active' AND r.next_position IS NOT NULL
          AND (r.model_id, r.needs_server) = (model, of_a_server)
        LIMIT enough
    ) AS counted);
END $$;

CREATE FUNCTION ledger.held_by(worker uuid, of_a_server boolean) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT coalesce(sum(held), 0) FROM ledger.batches
            WHERE worker_id = worker AND needs_server = of_a_server);
END $$;

-- A worker gets more jobs of its loaded model while it holds fewer than this, urgent ones aside.
CREATE FUNCTION ledger.fair_load(w ledger.workers, of_a_server boolean) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    size integer := ledger.capacity(w, of_a_server);
    -- One batch is decoded while another waits, from which finished rows are replaced at once.
    most integer := greatest(4, 2 * size);
    own bigint := ledger.held_by(w.id, of_a_server);
    peers record;
    jobs bigint;
BEGIN
    IF own >= most OR (of_a_server AND w.server IS NULL)
        OR ledger.count_queued(w.model_id, of_a_server, 1) = 0
    THEN
        RETURN most;
    END IF;
    SELECT sum(capacity) AS capacity, CAST(sum(held) AS bigint) AS held INTO peers
    FROM ledger.hungry_peers(w, of_a_server);
    IF peers.capacity IS NULL THEN
        RETURN most;
    END IF;
    -- A small run is spread out: enough jobs stay queued for the others to be as full as this one.
    jobs := own + peers.held;
    jobs := jobs + ledger.count_queued(w.model_id, of_a_server, peers.capacity + most - jobs);
    RETURN greatest(1, jobs - peers.capacity,
                    least(size, ceil(jobs * size / CAST(size + peers.capacity AS numeric))));
END $$;

-- How many of its jobs a worker should give back, if it has not started them, because others are
-- idle and nothing is queued for them.
CREATE FUNCTION ledger.surplus(worker uuid, of_a_server boolean) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    w ledger.workers;
    idle bigint;
BEGIN
    SELECT * INTO w FROM ledger.workers WHERE id = worker;
    SELECT sum(capacity) INTO idle FROM ledger.hungry_peers(w, of_a_server) WHERE held = 0;
    IF idle IS NULL OR ledger.count_queued(w.model_id, of_a_server, 1) > 0 THEN
        RETURN 0;
    END IF;
    RETURN ledger.held_by(worker, of_a_server) * idle / (idle + ledger.capacity(w, of_a_server));
END $$;

-- The run that a worker is to serve next, apart from those that it has passed over.
CREATE FUNCTION ledger.next_run(
    w ledger.workers, local_load bigint, server_load bigint, only_urgent boolean, passed integer[]
) RETURNS SETOF ledger.runs LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- A worker that can serve several models stays on one for this long, while that one has work.
    model_turn CONSTANT interval := '15 minutes';
BEGIN
    RETURN QUERY
    WITH RECURSIVE lanes AS (
        (SELECT model_id, owner, urgent, needs_server FROM ledger.runs
         WHERE state = 'active' AND next_position IS NOT NULL ORDER BY 1, 2, 3, 4 LIMIT 1)
        UNION ALL
        SELECT following.* FROM lanes l, LATERAL (
            SELECT model_id, owner, urgent, needs_server FROM ledger.runs
            WHERE state = 'active' AND next_position IS NOT NULL
              AND (model_id, owner, urgent, needs_server)
                > (l.model_id, l.owner, l.urgent, l.needs_server)
            ORDER BY 1, 2, 3, 4 LIMIT 1
        ) AS following
    ), kinds AS MATERIALIZED (
        SELECT * FROM (SELECT DISTINCT model_id, urgent, needs_server FROM lanes) AS k
        WHERE CASE
            WHEN only_urgent AND NOT urgent THEN false
            WHEN NOT ledger.can_take(w, model_id, needs_server) THEN false
            WHEN model_id IS DISTINCT FROM w.model_id THEN true
            ELSE ledger.held_by(w.id, needs_server) < CASE
                WHEN urgent THEN greatest(4, 3 * ledger.capacity(w, needs_server))
                WHEN needs_server THEN server_load ELSE local_load END
            END
    ), shares AS MATERIALIZED (
        SELECT model_id, owner, sum(held) AS held FROM ledger.batches GROUP BY model_id, owner
    )
    SELECT r.* FROM lanes l
    JOIN kinds USING (model_id, urgent, needs_server)
    CROSS JOIN LATERAL (
        SELECT * FROM ledger.runs
        WHERE state = 'active' AND next_position IS NOT NULL AND id <> ALL (passed)
          AND (model_id, owner, urgent, needs_server)
            = (l.model_id, l.owner, l.urgent, l.needs_server)
        ORDER BY priority DESC, served_at NULLS FIRST, id LIMIT 1
    ) AS r
    CROSS JOIN LATERAL (
        SELECT greatest(w.model_since, coalesce(r.served_at, r.created_at)) < now() - model_turn
                   AND w.model_since IS NOT NULL AS overdue,
               r.model_id IS NOT DISTINCT FROM w.model_id AS loaded
    ) AS model
    ORDER BY
        r.urgent DESC, model.overdue DESC,
        -- Of the other models, the one that has waited longest comes first.
        CASE WHEN model.overdue OR NOT model.loaded
             THEN coalesce(r.served_at, r.created_at) END NULLS FIRST,
        (SELECT held FROM shares s WHERE (s.model_id, s.owner) = (l.model_id, l.owner)) NULLS FIRST,
        (SELECT served_at FROM ledger.turns t WHERE (t.model_id, t.owner) = (l.model_id, l.owner))
            NULLS FIRST,
        r.priority DESC, r.served_at NULLS FIRST, r.id
    LIMIT 1;
END $$;

-- The jobs at the front of a run's queue that are to travel together. The more often they have
-- crashed, the fewer are taken. `resume` is where the search for the next batch can begin.
CREATE FUNCTION ledger.next_batch(
    run ledger.runs, size integer,
    OUT job_ids bigint[], OUT exclusive boolean, OUT resume integer
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    job record;
    suspicion integer;
    question bigint;
    last integer;
BEGIN
    job_ids := '{}';
    -- The 32 further jobs let it reach the end of a question.
    FOR job IN SELECT * FROM ledger.queued_jobs(run.id, run.next_position) LIMIT size + 32 LOOP
        IF suspicion IS NULL THEN
            suspicion := job.suspicion;
            -- One crash is most likely a pre-empted machine, and not worth idling another for.
            -- After two, the worker must hold nothing else, so that a crash points to these jobs.
            exclusive := suspicion >= 2;
            size := CASE suspicion WHEN 0 THEN size WHEN 1 THEN size / 2 WHEN 2 THEN 8 ELSE 1 END;
        END IF;
        IF (job.suspicion, job.needs_server) <> (suspicion, run.needs_server) THEN
            resume := coalesce(resume, job.position);
            CONTINUE;
        END IF;
        -- A question's prompts stay together, as they share its keys and values.
        EXIT WHEN cardinality(job_ids) >= greatest(size, 1)
            AND (exclusive OR job.question_id <> question);
        IF job.id <> ALL (job_ids) THEN
            job_ids := job_ids || job.id;
        END IF;
        question := job.question_id;
        last := job.position;
    END LOOP;
    resume := coalesce(resume, last + 1, run.next_position);
END $$;

-- Fill a worker up, and return its new batches. It has `claim_time` to claim them.
CREATE FUNCTION ledger.hand_out(worker uuid, only_urgent boolean, claim_time interval)
RETURNS TABLE (batch_token uuid, batch_model integer, batch_jobs bigint[])
LANGUAGE plpgsql AS $$
DECLARE
    w ledger.workers;
    run ledger.runs;
    passed integer[] := '{}';
    holding record;
    chosen record;
    is_locked boolean;
    local_load bigint;
    server_load bigint;
BEGIN
    PERFORM FROM ledger.scheduler_lock FOR UPDATE;
    SELECT * INTO w FROM ledger.workers
    WHERE id = worker AND alive_until > clock_timestamp() AND activity IS NULL
      AND coalesce(resting_until < clock_timestamp(), true);
    IF NOT FOUND THEN
        RETURN;
    ELSIF NOT only_urgent THEN
        local_load := ledger.fair_load(w, false);
        server_load := ledger.fair_load(w, true);
    END IF;
    LOOP
        SELECT * INTO run FROM ledger.next_run(w, local_load, server_load, only_urgent, passed);
        EXIT WHEN NOT FOUND;
        SELECT count(*) > 0 AS something, bool_or(exclusive OR model_id <> run.model_id) AS bars
        INTO holding FROM ledger.batches WHERE worker_id = worker;
        -- It finishes what it holds before it changes model. One message has it load the model.
        EXIT WHEN holding.bars OR (holding.something AND run.model_id IS DISTINCT FROM w.model_id);

        -- A run that a client has locked is still served. Only its place in the queue stays behind.
        PERFORM FROM ledger.runs WHERE id = run.id FOR NO KEY UPDATE SKIP LOCKED;
        is_locked := FOUND;
        IF is_locked THEN
            SELECT * INTO run FROM ledger.runs WHERE id = run.id;
        END IF;
        SELECT * INTO chosen
        FROM ledger.next_batch(run, ledger.capacity(w, run.needs_server) / 4);
        EXIT WHEN chosen.exclusive AND holding.something;
        batch_jobs := CASE WHEN is_locked THEN chosen.job_ids ELSE ARRAY(
            SELECT id FROM ledger.jobs WHERE id = ANY (chosen.job_ids) AND state = 'queued'
            ORDER BY array_position(chosen.job_ids, id) FOR NO KEY UPDATE SKIP LOCKED
        ) END;

        IF batch_jobs <> '{}' THEN
            INSERT INTO ledger.batches (worker_id, run_id, owner, model_id, size, held, exclusive,
                                        needs_server, lease_until)
            VALUES (worker, run.id, run.owner, run.model_id, cardinality(batch_jobs),
                    cardinality(batch_jobs), chosen.exclusive, run.needs_server,
                    clock_timestamp() + claim_time)
            RETURNING token, model_id INTO batch_token, batch_model;
            UPDATE ledger.jobs SET state = 'assigned', batch = batch_token
            WHERE id = ANY (batch_jobs);
            INSERT INTO ledger.turns VALUES (run.model_id, run.owner, clock_timestamp())
            ON CONFLICT (model_id, owner) DO UPDATE SET served_at = excluded.served_at;
            run.served_at := clock_timestamp();
            RETURN NEXT;
        ELSIF NOT is_locked THEN
            passed := passed || run.id;
        END IF;
        IF is_locked THEN
            UPDATE ledger.runs SET served_at = run.served_at, (next_position, needs_server) = (
                SELECT min(position), coalesce(bool_or(needs_server), false)
                FROM (SELECT * FROM ledger.queued_jobs(run.id, chosen.resume) LIMIT 1) AS first
            )
            WHERE id = run.id;
        END IF;
    END LOOP;
END $$;
