
-- Groups that are found without stepping over their own dead rows, or those of their messages.
--
-- `version` rises with each change, so a group's live row is the last under its name in the index.
-- `head` is a sequence number below which the group has no message.
-- An emptied group keeps its row for a while, with a `turn` of -1 and the time in `ready_at`: a
-- search for a row that is missing would have to read all the dead ones.
SET LOCAL statement_timeout = 0;
ALTER TABLE groups
    ADD version bigint NOT NULL DEFAULT 1, ADD head bytea NOT NULL DEFAULT '',
    DROP CONSTRAINT groups_pkey, ADD PRIMARY KEY (generation, name, version), RESET (fillfactor);
CREATE INDEX emptied_groups ON groups (ready_at) WHERE turn < 0;

-- The next script has these with other arguments.
DROP FUNCTION next_due, claim_from;
