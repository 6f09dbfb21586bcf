-- The ledger's tables, for PostgreSQL and SQLite alike. Times are microseconds
-- since 1970, and 0 means none. A flag is 0 or 1. Package sqlite respells two
-- types, and makes use of the comments that say WITHOUT ROWID.

-- The entries are the truth. Only compact, erase and repair change or delete one.
CREATE TABLE guard_entries (
    seq      BIGINT PRIMARY KEY,
    at       BIGINT NOT NULL,
    type     TEXT   NOT NULL,
    batch    TEXT   NOT NULL,
    claim    TEXT   NOT NULL,
    checksum BIGINT NOT NULL, -- of seq and body
    body     TEXT   NOT NULL  -- JSON
);
CREATE INDEX guard_entries_at    ON guard_entries (at, seq);
CREATE INDEX guard_entries_batch ON guard_entries (batch);
CREATE INDEX guard_entries_claim ON guard_entries (claim) WHERE claim > '';
CREATE INDEX guard_entries_rejections ON guard_entries (at, seq) WHERE type = 'reject';
CREATE INDEX guard_entries_archives   ON guard_entries (seq)     WHERE type = 'archive';

-- One row, about the ledger as a whole.
CREATE TABLE guard_ledger (
    is_copy  BIGINT NOT NULL, -- it was made by copy, and nothing else has written to it
    rewrites BIGINT NOT NULL  -- how often entries were changed or deleted
);
INSERT INTO guard_ledger VALUES (0, 0);

-- What programs remember between runs, and no guard reads.
CREATE TABLE guard_notes (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

-- The files that drafts name. cid is '' until the last chunk is in.
CREATE TABLE guard_blobs (
    id      TEXT   PRIMARY KEY,
    cid     TEXT   NOT NULL,
    account TEXT   NOT NULL,
    size    BIGINT NOT NULL,
    used    BIGINT NOT NULL
);
CREATE INDEX guard_blobs_cid ON guard_blobs (cid);

CREATE TABLE guard_chunks (
    blob_id TEXT   NOT NULL,
    n       BIGINT NOT NULL,
    data    BYTEA  NOT NULL,
    PRIMARY KEY (blob_id, n)
);

-- The tree of each account's repo as it was last read: keys and CIDs, and no record.
-- It only spares a download, so copy, erase and repair drop it.
CREATE TABLE guard_nodes (
    account TEXT  NOT NULL,
    cid     TEXT  NOT NULL,
    data    BYTEA NOT NULL,
    PRIMARY KEY (account, cid)
);

-- The tables from here on follow from the entries alone, with no clock or
-- setting; derive.go writes them. They say which entries to read.

CREATE TABLE guard_batches (
    seq          BIGINT PRIMARY KEY, -- of its seal
    id           TEXT   NOT NULL,
    account      TEXT   NOT NULL,
    sealed       BIGINT NOT NULL,
    undo         BIGINT NOT NULL,
    request      TEXT   NOT NULL, -- the hash of the request that AutoSeal made it of
    fingerprint  TEXT   NOT NULL, -- the hash of its drafts, if it was refused at its seal
    refused_size BIGINT NOT NULL  -- the bytes of such a seal
);
CREATE INDEX guard_batches_sealed      ON guard_batches (sealed, seq);
CREATE INDEX guard_batches_undo        ON guard_batches (sealed)           WHERE undo = 1;
CREATE INDEX guard_batches_request     ON guard_batches (request, seq)     WHERE request > '';
CREATE INDEX guard_batches_fingerprint ON guard_batches (fingerprint, seq) WHERE fingerprint > '';
CREATE INDEX guard_batches_refused     ON guard_batches (account, sealed, refused_size) WHERE refused_size > 0;

CREATE TABLE guard_items (
    seal        BIGINT NOT NULL, -- guard_batches.seq
    item        BIGINT NOT NULL,
    batch       TEXT   NOT NULL,
    account     TEXT   NOT NULL,
    target      TEXT   NOT NULL, -- someone else's post, or the conversation, that it answers
    blobs       TEXT   NOT NULL, -- CIDs, with a space between them
    state       TEXT   NOT NULL, -- as it is before anything has expired
    expires     BIGINT NOT NULL, -- if it is unsent and can go out: until when, leaving pauses aside
    approved    BIGINT NOT NULL, -- or scheduled: it is sent without its caller asking again
    began       BIGINT NOT NULL, -- if it is ready: when its batch made its first claim
    dropped     BIGINT NOT NULL, -- it was refused, although its target may need an answer
    blobs_until BIGINT NOT NULL, -- until when it needs its blobs
    uri         TEXT   NOT NULL, -- of the record that it creates, if it has ever had to wait
    waits       BIGINT NOT NULL, -- it awaits approval, or is approved and unsent; the rest are set only then
    key         TEXT   NOT NULL, -- this and content are also set if the owner rejected it
    content     TEXT   NOT NULL,
    parent      TEXT   NOT NULL,
    changes     TEXT   NOT NULL, -- the address that it puts or deletes
    top_level   BIGINT NOT NULL,
    due         BIGINT NOT NULL, -- when it is to go
    PRIMARY KEY (seal, item)
) /* WITHOUT ROWID */;
CREATE INDEX guard_items_state   ON guard_items (state, seal);
CREATE INDEX guard_items_target  ON guard_items (target, seal)   WHERE target > '';
CREATE INDEX guard_items_expires ON guard_items (expires)        WHERE expires <> 0;
CREATE INDEX guard_items_began   ON guard_items (account, began) WHERE began <> 0;
CREATE INDEX guard_items_dropped ON guard_items (seal, item)     WHERE dropped = 1;
CREATE INDEX guard_items_blobs   ON guard_items (blobs_until)    WHERE blobs_until <> 0;
CREATE INDEX guard_items_uri     ON guard_items (uri)            WHERE uri > '';
CREATE INDEX guard_items_waits   ON guard_items (account, seal)  WHERE waits = 1;
CREATE INDEX guard_items_key     ON guard_items (key)            WHERE key > '';
CREATE INDEX guard_items_content ON guard_items (content)        WHERE content > '';
CREATE INDEX guard_items_parent  ON guard_items (parent)         WHERE parent > '';
CREATE INDEX guard_items_changes ON guard_items (changes)        WHERE changes > '';

CREATE TABLE guard_claims (
    seq       BIGINT PRIMARY KEY, -- of its claim entry
    id        TEXT   NOT NULL,
    batch     TEXT   NOT NULL,
    account   TEXT   NOT NULL,
    state     TEXT   NOT NULL,
    tried     BIGINT NOT NULL, -- when its latest attempt began
    addressed BIGINT NOT NULL, -- it has a message, or a reply to someone else
    top_level BIGINT NOT NULL  -- it creates a post that is no reply
);
CREATE INDEX guard_claims_tried     ON guard_claims (account, tried, seq);
CREATE INDEX guard_claims_addressed ON guard_claims (account, tried, seq) WHERE addressed = 1;
CREATE INDEX guard_claims_top_level ON guard_claims (account, seq)        WHERE top_level = 1;

CREATE TABLE guard_writes (
    claim      BIGINT NOT NULL, -- guard_claims.seq
    n          BIGINT NOT NULL, -- its position in the claim
    action     TEXT   NOT NULL,
    kind       TEXT   NOT NULL,
    key        TEXT   NOT NULL,
    content    TEXT   NOT NULL,
    uri        TEXT   NOT NULL,
    parent     TEXT   NOT NULL,
    addressed  BIGINT NOT NULL,
    recipients TEXT   NOT NULL, -- DIDs, with a space between them
    mentions   TEXT   NOT NULL, -- likewise
    message    TEXT   NOT NULL, -- its ID, once it is sent
    gate       BIGINT NOT NULL, -- its item is the gate of a post in its batch
    PRIMARY KEY (claim, n)
) /* WITHOUT ROWID */;
CREATE INDEX guard_writes_key     ON guard_writes (key)     WHERE key > '';
CREATE INDEX guard_writes_content ON guard_writes (content) WHERE content > '';
CREATE INDEX guard_writes_uri     ON guard_writes (uri)     WHERE uri > '';
CREATE INDEX guard_writes_parent  ON guard_writes (parent)  WHERE parent > '';
CREATE INDEX guard_writes_message ON guard_writes (message) WHERE message > '';

-- The replies that were sent and not deleted, also those of archived batches.
CREATE TABLE guard_replies (
    uri     TEXT PRIMARY KEY,
    account TEXT NOT NULL,
    parent  TEXT NOT NULL,
    claim   TEXT NOT NULL -- '' if it is known only from a kept entry
) /* WITHOUT ROWID */;
CREATE INDEX guard_replies_parent ON guard_replies (parent);

-- The skip, leave and kept entries about each target.
CREATE TABLE guard_skips (
    target  TEXT   NOT NULL,
    seq     BIGINT NOT NULL,
    account TEXT   NOT NULL, -- '' for all
    asks    BIGINT NOT NULL, -- it asks for a person
    leaves  BIGINT NOT NULL, -- it is the owner's leave
    PRIMARY KEY (target, seq)
) /* WITHOUT ROWID */;
CREATE INDEX guard_skips_asks ON guard_skips (seq) WHERE asks = 1;

-- The people whom each account has answered or sent a message.
CREATE TABLE guard_contacts (
    account TEXT NOT NULL,
    did     TEXT NOT NULL,
    PRIMARY KEY (account, did)
) /* WITHOUT ROWID */;

-- Write points, by the minute in which they were spent.
CREATE TABLE guard_points (
    account TEXT   NOT NULL,
    minute  BIGINT NOT NULL,
    points  BIGINT NOT NULL,
    latest  BIGINT NOT NULL, -- in nanoseconds; all of the minute's points count as spent then
    PRIMARY KEY (account, minute)
) /* WITHOUT ROWID */;

CREATE TABLE guard_verdicts (
    did     TEXT   NOT NULL,
    account TEXT   NOT NULL, -- for which it holds, or '' for all
    seq     BIGINT NOT NULL, -- of the latest bot or clear entry
    marks   BIGINT NOT NULL, -- bot entries since the last clear
    PRIMARY KEY (did, account)
) /* WITHOUT ROWID */;

CREATE TABLE guard_opt_outs (
    did TEXT   PRIMARY KEY,
    seq BIGINT NOT NULL
) /* WITHOUT ROWID */;

CREATE TABLE guard_pauses (
    seq     BIGINT PRIMARY KEY,
    account TEXT   NOT NULL, -- '' for all
    began   BIGINT NOT NULL,
    ended   BIGINT NOT NULL
);

-- The first batch in which each account's own bot label was judged.
CREATE TABLE guard_label_checks (
    account TEXT PRIMARY KEY,
    batch   TEXT NOT NULL
) /* WITHOUT ROWID */;

-- Items other than gates, by the day of their seal and guard_items.state.
CREATE TABLE guard_item_counts (
    day   BIGINT NOT NULL,
    state TEXT   NOT NULL,
    n     BIGINT NOT NULL,
    PRIMARY KEY (day, state)
) /* WITHOUT ROWID */;

CREATE TABLE guard_refusal_counts (
    guard TEXT   PRIMARY KEY,
    n     BIGINT NOT NULL
) /* WITHOUT ROWID */;

-- What the entries say is at each address of a repo, also those of archived batches.
CREATE TABLE guard_records (
    uri     TEXT   PRIMARY KEY,
    account TEXT   NOT NULL,
    cid     TEXT   NOT NULL, -- '' if it was deleted
    seq     BIGINT NOT NULL, -- of the entry that says so
    outside BIGINT NOT NULL, -- that is an outside entry
    own     BIGINT NOT NULL  -- the ledger sent a record there, and has not deleted it
) /* WITHOUT ROWID */;
CREATE INDEX guard_records_seq     ON guard_records (account, seq);
CREATE INDEX guard_records_deleted ON guard_records (seq) WHERE cid = '';

-- The outside entries.
CREATE TABLE guard_outside (
    seq     BIGINT PRIMARY KEY,
    account TEXT   NOT NULL,
    written BIGINT NOT NULL,
    alarm   TEXT   NOT NULL
);
CREATE INDEX guard_outside_written ON guard_outside (written, seq);
CREATE INDEX guard_outside_alarms  ON guard_outside (seq) WHERE alarm > '';

-- What a search reads. It is the only derived table with texts in it.
CREATE TABLE guard_words (
    seq    BIGINT NOT NULL, -- of a seal or an outside entry
    item   BIGINT NOT NULL,
    words  TEXT   NOT NULL, -- folded
    people TEXT   NOT NULL, -- DIDs, each between spaces
    PRIMARY KEY (seq, item)
) /* WITHOUT ROWID */;
