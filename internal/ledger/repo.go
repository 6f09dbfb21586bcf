package ledger

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// This file has what the ledger knows of an account's repo, whoever wrote it.

// A Record is what the entries say is at an address.
type Record struct {
	CID     string // "" if it was deleted
	Seq     int64  // of the entry that says so
	Outside bool   // that is an outside entry
	Own     bool   // the ledger sent a record there, and has not deleted it
}

func (tx *Tx) records(where string, args ...any) (map[syntax.ATURI]Record, error) {
	rows, err := tx.query(`SELECT uri, cid, seq, outside, own FROM guard_records WHERE `+where, args...)
	records := make(map[syntax.ATURI]Record, len(rows))
	for _, r := range rows {
		records[syntax.ATURI(r.Text(0))] = Record{CID: r.Text(1), Seq: r.Int(2), Outside: r.Int(3) == 1, Own: r.Int(4) == 1}
	}
	return records, err
}

// RecordsAfter returns the account's records of which an entry after seq speaks.
func (tx *Tx) RecordsAfter(account syntax.DID, seq int64) (map[syntax.ATURI]Record, error) {
	return tx.records(`account = $1 AND seq > $2`, account, seq)
}

// MaxList is the most addresses or IDs that one question takes.
const MaxList = 200

// listOf returns a list of parameters and their values. It always has one length, so
// that a database prepares only one statement.
func listOf[T ~string](values []T) (list string, args []any) {
	names := make([]string, MaxList)
	for n := range names {
		names[n], args = fmt.Sprintf("$%d", n+1), append(args, values[min(n, len(values)-1)])
	}
	return strings.Join(names, ", "), args
}

// Batches returns those of one or more batches that the ledger has.
func (tx *Tx) Batches(ids []string) ([]*Batch, error) {
	list, args := listOf(ids)
	return tx.batchesWithIDs(list, args...)
}

// RecordsAt returns what is known of one or more addresses.
func (tx *Tx) RecordsAt(uris []syntax.ATURI) (map[syntax.ATURI]Record, error) {
	list, args := listOf(uris)
	return tx.records(`uri IN (`+list+`)`, args...)
}

// UnconfirmedAt returns, for one or more addresses, the CIDs that claims which are not
// known to be sent would leave there. A delete leaves "".
func (tx *Tx) UnconfirmedAt(uris []syntax.ATURI) (map[syntax.ATURI][]string, error) {
	list, args := listOf(uris)
	claims, err := tx.claimsWithIDs(`SELECT c.id FROM guard_writes w CROSS JOIN guard_claims c
		WHERE w.uri IN (`+list+`) AND w.uri > '' AND c.seq = w.claim AND c.state <> 'sent' AND (c.state = 'unknown' OR w.action = 'create')`, args...)
	cids := map[syntax.ATURI][]string{}
	for _, c := range claims {
		for _, w := range c.Writes {
			cids[w.URI(c.Account)] = append(cids[w.URI(c.Account)], w.CID)
		}
	}
	return cids, err
}

// IsGone reports whether the record at uri is known to be deleted, by anyone.
func (tx *Tx) IsGone(uri syntax.ATURI) (bool, error) {
	return tx.exists(`SELECT 1 FROM guard_records WHERE uri = $1 AND cid = ''`, uri)
}

// An ArchivedDraft is what the ledger still knows of a draft whose batch was archived.
type ArchivedDraft struct {
	Given  []string // the CIDs that it had before it was sent
	Stored string   // the CID of its record, or "" if it was never sent
}

// ArchivedDraftAt returns the archived draft that had the address uri, or nil.
func (tx *Tx) ArchivedDraftAt(uri syntax.ATURI) (*ArchivedDraft, error) {
	kept, err := first(tx.entries(`seq = (SELECT seq FROM guard_records WHERE uri = $1) AND type = 'kept'`, uri))
	if kept == nil || kept.Given[uri.String()] == nil {
		return nil, err
	}
	return &ArchivedDraft{kept.Given[uri.String()], kept.Records[uri.String()]}, nil
}

// StandingOutside visits, in order, the account's outside entries that are the last word on
// their address. No transaction is open during a visit.
func (s *Store) StandingOutside(ctx context.Context, account syntax.DID, visit func(*Entry) error) error {
	return each(pagedViews(ctx, s, entriesPerPage, new(Entry), func(tx *Tx, last *Entry) ([]*Entry, error) {
		return tx.entriesInOrder(`seq IN (SELECT seq FROM guard_records WHERE account = $1 AND outside = 1 AND seq > $2 ORDER BY seq LIMIT $3)`, account, last.seq, entriesPerPage)
	}), visit)
}

// OutsideBetween returns, newest first, at most limit outside entries of the account, or of all
// for "", that were written at or after from and before to, which may be zero. If after
// is not 0, it starts after that entry.
func (tx *Tx) OutsideBetween(account syntax.DID, from, to time.Time, after int64, limit int) ([]*Entry, error) {
	const until = `COALESCE((SELECT written FROM guard_outside WHERE seq = $3), $2)`
	rows, err := tx.query(`SELECT e.seq, e.checksum, e.body FROM guard_outside o CROSS JOIN guard_entries e
		WHERE e.seq = o.seq AND o.written >= $1 AND o.written <= `+until+` AND (o.written < `+until+` OR o.seq < $3) AND $5 IN ('', o.account)
		ORDER BY o.written DESC, o.seq DESC LIMIT $4`, from, cmp.Or(to, forever()), after, limit, account)
	if err != nil {
		return nil, err
	}
	return tx.entriesIn(rows)
}

// Alarms calls visit with each alarm of the outside entries after seq of the account, or of
// all for "", how many have it, and the number of the last of those.
func (tx *Tx) Alarms(account syntax.DID, seq int64, visit func(alarm string, n int, last int64)) error {
	rows, err := tx.query(`SELECT alarm, COUNT(*), MAX(seq) FROM guard_outside WHERE $1 IN ('', account) AND seq > $2 AND alarm > '' GROUP BY alarm`, account, seq)
	for _, r := range rows {
		visit(r.Text(0), int(r.Int(1)), r.Int(2))
	}
	return err
}

// CountWrites counts the account's writes to its repo at or after since.
func (tx *Tx) CountWrites(account syntax.DID, since time.Time) (guarded, outside int, _ error) {
	rows, err := tx.query(`SELECT
		(SELECT COUNT(*) FROM guard_claims c CROSS JOIN guard_writes w WHERE c.account = $1 AND c.tried >= $2 AND c.state = 'sent' AND w.claim = c.seq AND w.action <> 'message'),
		(SELECT COUNT(*) FROM guard_outside WHERE account = $1 AND written >= $2)`, account, since)
	if len(rows) == 0 {
		return 0, 0, err
	}
	return int(rows[0].Int(0)), int(rows[0].Int(1)), nil
}

// UnsentDrafts returns the account's batches in which an item waits or is unknown, and
// the latest few hundred in which one was refused or rejected.
func (tx *Tx) UnsentDrafts(account syntax.DID) ([]*Batch, error) {
	latestIn := func(state State) string {
		return ` UNION SELECT batch FROM (SELECT batch FROM guard_items WHERE state = '` + string(state) + `' AND account = $1 ORDER BY seal DESC LIMIT 500) AS latest`
	}
	return tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE account = $1 AND waits = 1`+latestIn(Unknown)+latestIn(Refused)+latestIn(Rejected), account)
}

// beganNote, with an account after it, holds the time at which that began, in RFC 3339.
const beganNote = "began "

// Begin makes the account begin now, unless it has begun or the ledger has history of it.
func (s *Store) Begin(ctx context.Context, account syntax.DID) error {
	isKnown, err := Query(ctx, s, func(tx *Tx) (bool, error) {
		const of = ` WHERE account = $1` // The first three outlast an archive.
		return tx.exists(`SELECT 1 FROM guard_records`+of+` UNION ALL SELECT 1 FROM guard_contacts`+of+
			` UNION ALL SELECT 1 FROM guard_label_checks`+of+` UNION ALL SELECT 1 FROM guard_batches`+of, account)
	})
	if err != nil || isKnown {
		return err
	}
	return s.transact(ctx, WriteSync, nil, func(tx *Tx) error {
		tx.queue(`INSERT INTO guard_notes VALUES ($1, $2) ON CONFLICT (name) DO NOTHING`, beganNote+account, tx.Now.Format(time.RFC3339Nano))
		return nil
	})
}

// Began returns the time that Begin noted for the account, or else that of the ledger's first entry,
// or else tx.Now. It also returns until when an archive has taken writes without leaving their addresses.
func (tx *Tx) Began(account syntax.DID) (began, forgotten time.Time, _ error) {
	noted, err := tx.note(beganNote + account.String())
	if began = tx.Now; err == nil && noted != "" {
		began, err = time.Parse(time.RFC3339Nano, noted)
	}
	if err != nil {
		return began, forgotten, err
	}
	entries, err := tx.entries(`seq IN (SELECT seq FROM guard_entries WHERE type = 'archive' UNION SELECT MIN(seq) FROM guard_entries)`)
	for _, e := range entries {
		if t := cmp.Or(e.Began, e.At); noted == "" && t.Before(began) {
			began = t
		}
		if e.Type == TypeArchive && e.Began.IsZero() {
			forgotten = latest(forgotten, e.Until)
		}
	}
	return began, forgotten, err
}

// A Position says how far an account's repo has been compared with the ledger.
type Position struct {
	Since time.Time // what was written before is left out
	Rev   syntax.TID
	Root  string // the CID of the repo's tree at Rev
	Seq   int64  // every record that an entry up to this one speaks of was looked for
}

// Positions returns the position of each account whose repo has been read.
func (tx *Tx) Positions() (map[syntax.DID]Position, error) {
	rows, err := tx.query(notesSQL + ` WHERE name LIKE 'repo did:%'`)
	positions := map[syntax.DID]Position{}
	for _, r := range rows {
		var p Position
		var since int64
		if _, err := fmt.Sscan(r.Text(1), &since, &p.Rev, &p.Root, &p.Seq); err != nil {
			continue // The repo is then read afresh.
		}
		p.Since = time.UnixMicro(since).UTC()
		positions[syntax.DID(strings.TrimPrefix(r.Text(0), "repo "))] = p
	}
	return positions, err
}

// SetPosition stores p.
func (tx *Tx) SetPosition(account syntax.DID, p Position) {
	tx.setNote("repo "+account.String(), fmt.Sprintln(p.Since.UnixMicro(), p.Rev, p.Root, p.Seq))
}

// Node returns a node of the account's tree, or nil if that is not kept.
func (tx *Tx) Node(account syntax.DID, cid string) ([]byte, error) {
	return value[[]byte](tx, `SELECT data FROM guard_nodes WHERE account = $1 AND cid = $2`, account, cid)
}

// KeepNode keeps a node of the account's tree.
func (tx *Tx) KeepNode(account syntax.DID, cid string, data []byte) {
	tx.queue(`INSERT INTO guard_nodes VALUES ($1, $2, $3) ON CONFLICT (account, cid) DO UPDATE SET data = $3`, account, cid, data)
}

// DropNode is the reverse of [Tx.KeepNode].
func (tx *Tx) DropNode(account syntax.DID, cid string) {
	tx.queue(`DELETE FROM guard_nodes WHERE account = $1 AND cid = $2`, account, cid)
}
