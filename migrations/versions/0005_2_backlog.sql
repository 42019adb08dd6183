-- Keeping the backlog, and all that follows from it, in step with the states of the jobs.
-- A run's backlog, frontier and measurings change only under a lock on the run's row.

CREATE FUNCTION ledger.note(
    ids bigint[], in_bulk boolean DEFAULT false, since timestamptz DEFAULT clock_timestamp()
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- A note that could not be acted on is tried again less and less often.
    INSERT INTO ledger.job_notes (job_ids, in_bulk, noted_at, due_at)
    SELECT array_agg(id), note.in_bulk, since, clock_timestamp()
               + least(greatest(clock_timestamp() - since - interval '1 s', '0 s') / 2, '5 s')
    FROM unnest(ids) WITH ORDINALITY AS given (id, place)
    GROUP BY (place - 1) / 250 ORDER BY (place - 1) / 250;
END $$;

-- A run's queued jobs from a position on, in order. Suspicion counts the crashes that a job was
-- part of. OFFSET 0 keeps this a walk along the backlog's index, whatever the planner believes.
CREATE FUNCTION ledger.queued_jobs(run integer, start integer)
RETURNS TABLE ("position" integer, id bigint, question_id bigint, suspicion integer,
               needs_server boolean)
LANGUAGE sql STABLE AS $$
    SELECT b.position, j.id, j.question_id, j.lost_leases + j.errors,
           coalesce(j.settings ->> 'generator' = 'server', false)
    FROM ledger.backlog b, LATERAL (SELECT * FROM ledger.jobs WHERE id = b.job_id OFFSET 0) AS j
    WHERE b.run_id = run AND b.position >= start AND j.state = 'queued'
    ORDER BY b.position
$$;

-- Point a run at its first queued job, which may now lie as far back as `start`. Hold its lock.
CREATE FUNCTION ledger.rewind(run integer, start integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE ledger.runs r SET (next_position, needs_server) = (
        SELECT min(position), coalesce(bool_or(needs_server), false)
        FROM (SELECT * FROM ledger.queued_jobs(run, least(start, r.next_position)) LIMIT 1) AS first
    )
    WHERE id = run;
END $$;

CREATE FUNCTION ledger.note_backlog() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    gained record;
    shared bigint[];
BEGIN
    FOR gained IN SELECT run_id, min(position) AS start FROM added GROUP BY run_id ORDER BY run_id
    LOOP
        UPDATE ledger.runs SET waiting_since = clock_timestamp() WHERE id = gained.run_id;
        PERFORM ledger.rewind(gained.run_id, gained.start);
    END LOOP;
    -- A job that other transactions can see may end before this one commits.
    shared := ARRAY(
        SELECT job_id FROM added
        WHERE (SELECT state <> 'queued' OR xmin <> CAST(pg_current_xact_id() AS xid)
               FROM ledger.jobs WHERE id = job_id)
    );
    PERFORM ledger.note(shared, in_bulk => cardinality(shared) > 1000);
    RETURN NULL;
END $$;
CREATE TRIGGER note_added AFTER INSERT ON ledger.backlog REFERENCING NEW TABLE AS added
    EXECUTE FUNCTION ledger.note_backlog();

-- Those of the wanted measures that a stored job lacks and can gain. It is NULL if there are none.
CREATE FUNCTION ledger.lacking(job bigint, wanted jsonb) RETURNS TABLE (measures jsonb)
LANGUAGE sql STABLE AS $$
    SELECT jsonb_object_agg(key, value)
    FROM ledger.outputs o, jsonb_each(CASE WHEN o.log_odds IS NULL THEN wanted
                                           ELSE wanted - 'flows' END)
    WHERE o.job_id = job AND o.answer_step IS NOT NULL AND CASE
        WHEN (SELECT true FROM ledger.measures m
              WHERE (m.job_id, m.name, m.version) = (job, key, CAST(value AS integer))) THEN false
        ELSE (SELECT true FROM ledger.texts WHERE job_id = job) END
$$;

-- These items' jobs are done. Queue what they still lack, or else have them graded.
-- A job of kind 'measurement' stands in the backlog in its item's place until it has ended.
CREATE FUNCTION ledger.follow_up(done ledger.backlog[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    spent bigint[];
    item record;
    measurement bigint;
    queue ledger.backlog[];
BEGIN
    WITH retired AS (
        DELETE FROM ledger.measurings m USING unnest(done) AS d
        WHERE (m.run_id, m.position) = (d.run_id, d.position) RETURNING m.job_id
    )
    SELECT array_agg(job_id) INTO spent FROM retired;
    DELETE FROM ledger.jobs j WHERE id = ANY (spent) AND state = 'done'
        AND NOT EXISTS (SELECT FROM ledger.measurings WHERE job_id = j.id);

    FOR item IN
        SELECT i.run_id, i.position, i.job_id, lack.measures, n.grader <> 'exact' AS needs_grade
        FROM unnest(done) AS d
        JOIN ledger.items i USING (run_id, position)
        JOIN ledger.instances n ON n.id = i.instance_id
        JOIN ledger.runs r ON r.id = i.run_id
        CROSS JOIN ledger.lacking(i.job_id, r.measures) AS lack
        WHERE lack.measures IS NOT NULL OR n.grader <> 'exact'
    LOOP
        IF item.needs_grade THEN
            INSERT INTO ledger.ungraded (run_id, position) VALUES (item.run_id, item.position);
        END IF;
        CONTINUE WHEN item.measures IS NULL;
        WITH wanted AS (
            SELECT asked, sha256(convert_to(CAST(asked AS text), 'UTF8')) AS key
            FROM jsonb_build_object('of', item.job_id, 'measures', item.measures) AS asked
        ), new AS (
            INSERT INTO ledger.jobs (key, kind, question_id, prompt_id, sample, settings)
            SELECT wanted.key, 'measurement', question_id, prompt_id, sample, asked
            FROM wanted, ledger.jobs WHERE id = item.job_id ON CONFLICT DO NOTHING RETURNING id
        )
        SELECT id INTO measurement FROM new
        UNION ALL SELECT id FROM ledger.jobs JOIN wanted USING (key);
        INSERT INTO ledger.measurings VALUES (item.run_id, item.position, measurement);
        queue := queue || CAST(ROW(item.run_id, item.position, measurement) AS ledger.backlog);
    END LOOP;
    IF queue IS NOT NULL THEN
        INSERT INTO ledger.backlog SELECT * FROM unnest(queue);
    END IF;
END $$;

-- Act on the newest notes, and return whether there may be more. This waits for no client: what
-- concerns a run or a job that somebody has locked is noted again. Notes in bulk are taken only on
-- request, one at a time and by one caller at a time, so that they never crowd out the workers.
CREATE FUNCTION ledger.settle(with_bulk boolean) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    at_once CONSTANT integer := 8;
    bulk bigint;
    taken integer;
    since timestamptz;
    noted bigint[];
    done bigint[];
    failed bigint[];
    queued bigint[];
    ended bigint[];
    later bigint[];
    concerned integer[];
    locked integer[];
    gone ledger.backlog[];
    stored ledger.backlog[];
BEGIN
    SELECT id INTO bulk FROM ledger.job_notes WHERE with_bulk AND id = (
        SELECT min(id) FROM ledger.job_notes WHERE in_bulk AND due_at <= clock_timestamp()
    ) FOR UPDATE SKIP LOCKED;
    PERFORM FROM ledger.scheduler_lock FOR UPDATE;
    WITH notes AS (
        DELETE FROM ledger.job_notes WHERE id = ANY (bulk || ARRAY(
            SELECT id FROM ledger.job_notes WHERE NOT in_bulk AND due_at <= clock_timestamp()
            ORDER BY id DESC LIMIT at_once
        ))
        RETURNING job_ids, noted_at
    )
    SELECT count(*), min(noted_at), ARRAY(SELECT unnest(job_ids) FROM notes)
    INTO taken, since, noted FROM notes;
    IF taken = 0 THEN
        RETURN false;
    END IF;

    SELECT coalesce(array_agg(id) FILTER (WHERE state = 'done'), '{}'),
           array_agg(id) FILTER (WHERE state = 'failed'),
           array_agg(id) FILTER (WHERE state = 'queued')
    INTO done, failed, queued FROM ledger.jobs WHERE id = ANY (noted);
    ended := done;
    IF failed IS NOT NULL THEN
        -- Unless it is locked, a failed job could be retried just as it leaves the backlog.
        ended := done || ARRAY(
            SELECT id FROM ledger.jobs WHERE id = ANY (failed) AND state = 'failed'
            FOR SHARE SKIP LOCKED
        );
        later := ARRAY(SELECT unnest(failed) EXCEPT SELECT unnest(ended));
    END IF;

    -- The expression run_id + 0 keeps the planner to the index on job_id.
    concerned := ARRAY(
        SELECT DISTINCT run_id + 0 FROM ledger.backlog WHERE job_id = ANY (ended || queued)
    );
    locked := ARRAY(
        SELECT id FROM ledger.runs WHERE id = ANY (concerned) FOR NO KEY UPDATE SKIP LOCKED
    );
    IF cardinality(locked) < cardinality(concerned) THEN
        later := later || ARRAY(
            SELECT DISTINCT job_id FROM ledger.backlog
            WHERE job_id = ANY (ended || queued) AND run_id <> ALL (locked)
        );
    END IF;
    IF cardinality(later) > 0 THEN
        PERFORM ledger.note(later, bulk IS NOT NULL, since);
    END IF;

    WITH removed AS (
        DELETE FROM ledger.backlog b WHERE job_id = ANY (ended) AND run_id + 0 = ANY (locked)
        RETURNING b AS entry, job_id
    )
    SELECT array_agg(entry), array_agg(entry) FILTER (WHERE job_id <> ALL (coalesce(failed, '{}')))
    INTO gone, stored FROM removed;

    -- A live run is marked as growing in the same transaction, so that no reader sees it as done.
    -- The frontier has a question's latest item, and an earlier one may have gained a measure.
    WITH marked AS (
        UPDATE ledger.frontier f SET due = true
        FROM unnest(gone) AS g, LATERAL (
            SELECT cardinality(prompt_ids) * samples AS width FROM ledger.runs WHERE id = g.run_id
        ) AS r
        WHERE g.run_id = ANY (ARRAY(
            SELECT id FROM unnest(locked) AS id
            WHERE (SELECT true FROM ledger.frontier WHERE run_id = id LIMIT 1)
        )) AND f.run_id = g.run_id
          AND f.position >= g.position AND f.position < g.position - g.position % width + width
        RETURNING f.run_id
    )
    UPDATE ledger.runs SET growing = true, waiting_since = clock_timestamp()
    WHERE id = ANY (locked) AND (growing OR id IN (SELECT run_id FROM marked));
    IF stored IS NOT NULL THEN
        PERFORM ledger.follow_up(stored);
    END IF;

    PERFORM ledger.rewind(run_id, min(position)) FROM (
        SELECT run_id, position FROM ledger.backlog
        WHERE job_id = ANY (queued) AND run_id + 0 = ANY (locked)
        UNION ALL
        SELECT g.run_id, g.position FROM ledger.runs r, unnest(gone) AS g
        WHERE r.id = ANY (locked) AND (g.run_id + 0, g.position) = (r.id, r.next_position)
    ) AS moved GROUP BY run_id;
    RETURN taken = at_once OR bulk IS NOT NULL;
END $$;

SELECT ledger.rewind(id, 0) FROM ledger.runs;
