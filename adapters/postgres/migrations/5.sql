-- Nothing calls these any more.
DROP FUNCTION send_ungrouped, claim_ungrouped, delete_ungrouped, claim_all;

-- A table that is published for logical replication refuses updates and deletes unless its rows
-- can be told apart. The tables are locked in the order in which calls take them.
ALTER TABLE owner REPLICA IDENTITY FULL;
LOCK TABLE queues;
ALTER TABLE set_aside REPLICA IDENTITY FULL;
ALTER TABLE tallies REPLICA IDENTITY FULL;
ALTER TABLE migrations REPLICA IDENTITY FULL;

-- Logical replication copies rows and not sequences, so a copy would give out the same numbers
-- again: a new queue would get an old one's messages. Here a sequence is kept within a second of
-- the time in microseconds, so a copy goes on above every number that the original gave.
CREATE FUNCTION next_numbers(source regclass, wanted bigint) RETURNS SETOF bigint
LANGUAGE plpgsql AS $$
BEGIN
    IF nextval(source) < now_micros() - 1000000 THEN
        BEGIN
            -- Under a lock, and only if it is still far behind, so that it is never set back.
            PERFORM pg_advisory_xact_lock(hashtextextended(source::oid::text, 2));
            IF nextval(source) < now_micros() - 1000000 THEN
                PERFORM setval(source, now_micros());
            END IF;
            -- Leaving the block by an error gives the lock back at once. The sequence stays set.
            RAISE SQLSTATE 'QF001';
        EXCEPTION WHEN SQLSTATE 'QF001' THEN NULL;
        END;
    END IF;
    RETURN QUERY SELECT nextval(source) FROM generate_series(1, wanted);
END $$;

CREATE FUNCTION next_generation() RETURNS bigint LANGUAGE sql SET search_path FROM CURRENT
AS $$ SELECT next_numbers('generations', 1) $$;
ALTER TABLE queues ALTER generation SET DEFAULT next_generation();

-- Only `on` and `remote_apply` wait until a synchronous standby has the commit on its disk.
-- It is an expression, so that PostgreSQL puts it in line where it is used.
CREATE FUNCTION commit_durably() RETURNS boolean LANGUAGE sql AS $$
    SELECT CASE WHEN current_setting('synchronous_commit') IN ('on', 'remote_apply') THEN true
                ELSE set_config('synchronous_commit', 'on', true) = 'on' END
$$;
