-- This is sent as one query, so the server finishes it, and frees the lock,
-- whatever becomes of the client. Where the tables exist it needs no privilege.
BEGIN ISOLATION LEVEL READ COMMITTED;

-- Replicas that start together take turns. 1651731321 is "bsky" in ASCII.
SELECT pg_advisory_xact_lock(1651731321, 0);

DO $install$
BEGIN
    IF EXISTS (
        SELECT FROM pg_catalog.pg_tables
        WHERE tablename = 'bskyguard_schema' AND schemaname = ANY (current_schemas(false))
    ) THEN
        RETURN;
    END IF;
    IF getdatabaseencoding() <> 'UTF8' THEN
        RAISE 'the database''s encoding is %, which cannot hold every text; create one with ENCODING UTF8',
            getdatabaseencoding();
    END IF;

    CREATE TABLE bskyguard_schema (version integer NOT NULL);
    INSERT INTO bskyguard_schema VALUES (1);

    -- An entry is text, because jsonb would reorder its keys and refuse \u0000.
    CREATE TABLE bskyguard_ledger (
        n     bigint PRIMARY KEY CHECK (n > 0),
        entry text NOT NULL
    );

    CREATE FUNCTION bskyguard_append_only() RETURNS trigger LANGUAGE plpgsql AS $refuse$
    BEGIN
        RAISE 'bskyguard_ledger is append-only';
    END
    $refuse$;
    CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON bskyguard_ledger
        FOR EACH STATEMENT EXECUTE FUNCTION bskyguard_append_only();

    -- NUL is shown as U+FFFD. Escaped backslashes are respelled first, so that
    -- a text that merely mentions \u0000 is left alone.
    CREATE VIEW bskyguard_entries AS
        SELECT n, replace(replace(entry, $$\\$$, $$\u005c$$), $$\u0000$$, $$\ufffd$$)::jsonb AS entry
        FROM bskyguard_ledger;
END
$install$;

-- A release or a role that does without these tables sees the same ledger: the
-- index is derived from the entries, and a seal that names a blob has a version of
-- its own. So they are no part of the schema's version, and are added by the first
-- role that may.
DO $optional$
DECLARE
    home regnamespace := (SELECT relnamespace FROM pg_catalog.pg_class WHERE oid = to_regclass('bskyguard_ledger'));
BEGIN
    IF to_regclass(format('%s.bskyguard_index', home)) IS NULL THEN
        EXECUTE format('CREATE TABLE %s.bskyguard_index (at bigint PRIMARY KEY, page bytea NOT NULL)', home);
    END IF;
    IF to_regclass(format('%s.bskyguard_blobs', home)) IS NULL THEN
        EXECUTE format('CREATE TABLE %s.bskyguard_blobs (cid text PRIMARY KEY, used timestamptz NOT NULL, data bytea NOT NULL)', home);
    END IF;
EXCEPTION WHEN insufficient_privilege OR read_only_sql_transaction OR disk_full THEN
    NULL;
END
$optional$;

COMMIT;
