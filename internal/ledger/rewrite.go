package ledger

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// This file has all that changes or deletes an entry. Package upkeep decides which.

// sealOfBatch is the number of the seal of the batch $1.
const sealOfBatch = `(SELECT seq FROM guard_entries WHERE batch = $1 AND type = 'seal' LIMIT 1)`

// A Rewriter is a transaction that may also change and delete entries.
type Rewriter struct{ *Tx }

// Rewrite calls late with each entry that r has not read, and then fn, with the
// ledger locked. So fn acts on a ledger of which its caller has seen every entry.
// Every other Reader fails from then on.
func (r *Reader) Rewrite(ctx context.Context, late func(*Entry) error, fn func(Rewriter) error) error {
	if err := r.Visit(ctx, late); err != nil {
		return err
	}
	err := r.store.transact(ctx, Rewrite, nil, func(tx *Tx) error {
		if err := each(paged(entriesPerPage, nil, func(last *Entry) ([]*Entry, error) { return r.nextPage(tx, last) }), late); err != nil {
			return err
		}
		tx.queue(`UPDATE guard_ledger SET rewrites = rewrites + 1`)
		return fn(Rewriter{tx})
	})
	if err == nil {
		r.rewrites++
	}
	return err
}

// SetBody encodes e. It is stored as it is now, whatever is then changed in it.
func (e *Entry) SetBody() error {
	body, err := e.Encode()
	e.body = string(body)
	return err
}

var cidField = regexp.MustCompile(`"cid":"(b[a-z2-7]+)"`)

// WithoutCIDs returns a record with [ErasedCID] in place of the CIDs in only, or if that
// is nil, of all by which it names other records.
func WithoutCIDs(record []byte, only map[string]bool) []byte {
	return cidField.ReplaceAllFunc(record, func(field []byte) []byte {
		if only != nil && !only[string(cidField.FindSubmatch(field)[1])] {
			return field
		}
		return []byte(`"cid":"` + ErasedCID + `"`)
	})
}

// Replace stores entries, which were read from the ledger and have since lost some texts
// and their hashes. Nothing else about them may have changed. Later questions see them.
func (w Rewriter) Replace(entries []*Entry) error {
	w.queue(`DELETE FROM guard_nodes`) // A repo's tree names the CID of each record.
	for _, e := range entries {
		if err := e.SetBody(); err != nil {
			return err
		}
		w.queue(`UPDATE guard_entries SET checksum = $2, body = $3 WHERE seq = $1`, e.seq, e.checksum(), e.body)
		for uri, cid := range e.records() {
			w.queue(`UPDATE guard_records SET cid = $3 WHERE uri = $1 AND seq = $2`, uri, e.seq, cid)
		}
		for n, d := range e.Drafts {
			if d.Erased {
				w.queue(`UPDATE guard_batches SET request = '', fingerprint = '' WHERE seq = `+sealOfBatch, e.Batch)
				w.queue(`UPDATE guard_items SET key = '', content = '' WHERE item = $2 AND seal = `+sealOfBatch, e.Batch, e.ItemOf(n))
				w.queue(`DELETE FROM guard_words WHERE item = $2 AND seq = `+sealOfBatch, e.Batch, e.ItemOf(n))
			}
		}
		for n, write := range e.Writes {
			if write.Erased { // It is in a claim, or is an outside write.
				w.queue(`UPDATE guard_writes SET key = '', content = '', mentions = '' WHERE claim = $1 AND n = $2`, e.seq, n)
				w.queue(`DELETE FROM guard_words WHERE seq = $1`, e.seq)
			}
		}
	}
	return w.flush()
}

// EntriesOf returns, in order, the entries of a batch, or for "" the one with the number seq.
func (w Rewriter) EntriesOf(batchID string, seq int64) ([]*Entry, error) {
	if batchID == "" {
		return w.entries(`seq = $1`, seq)
	}
	return w.entriesInOrder(`batch = $1`, batchID)
}

// Delete removes entries, which are whole batches or belong to none, and what was
// derived from them. What [Rewriter.Keep] restates stays.
func (w Rewriter) Delete(entries []*Entry) error {
	d := newDerivation(w.Tx)
	for _, e := range entries {
		w.queue(`DELETE FROM guard_entries WHERE seq = $1`, e.seq)
		w.countRefusals(e, -1)
		switch e.Type {
		case TypeSkip:
			w.queue(`DELETE FROM guard_skips WHERE target = $1 AND seq = $2`, e.Target, e.seq)
		case TypeClaim:
			w.queue(`DELETE FROM guard_claims WHERE seq = $1`, e.seq)
			w.queue(`DELETE FROM guard_writes WHERE claim = $1`, e.seq)
		case TypeSeal:
			b, err := w.Batch(e.Batch)
			if err != nil {
				return err
			}
			d.countItems(b, -1)
			w.queue(`DELETE FROM guard_batches WHERE seq = $1`, e.seq)
			w.queue(`DELETE FROM guard_items WHERE seal = $1`, e.seq)
			w.queue(`DELETE FROM guard_words WHERE seq = $1`, e.seq)
		}
	}
	w.queue(`DELETE FROM guard_points WHERE minute < $1`, w.Now.Add(-2*day))
	d.finish()
	return nil
}

// Keep appends, for each account, what is needed at any age of entries that are to be
// archived: the records and replies that they left, whom they wrote to, and that the account's
// own label was judged. It also keeps what was skipped, so that no agent takes it for new,
// and the addresses and CIDs of drafts, which an agent may name at any time.
func (w Rewriter) Keep(entries []*Entry) error {
	kept := map[syntax.DID]*Entry{}
	of := func(account syntax.DID) *Entry {
		if kept[account] == nil {
			kept[account] = &Entry{
				Type: TypeKept, Account: account,
				Replies: map[string]string{}, Skipped: map[string]time.Time{}, Records: map[string]string{}, Given: map[string][]string{},
			}
		}
		return kept[account]
	}
	claims := map[string]*Entry{}
	for _, e := range entries {
		if e.ChecksOwnLabel() {
			of(e.Account).LabelChecked = true
		}
		switch c := claims[e.Claim]; {
		case e.Type == TypeSkip && e.Target != "":
			of(e.Account).Skipped[e.Target] = e.At
		case e.Type == TypeSeal:
			if err := w.keepUnsent(e.Batch, of); err != nil {
				return err
			}
		case e.Type == TypeClaim:
			claims[e.Claim] = e
		case e.State == Sent && c != nil && c.Batch == e.Batch && len(e.Results) == len(c.Writes):
			delete(claims, e.Claim)
			if err := w.keepSent(of(c.Account), c, e); err != nil {
				return err
			}
		}
	}
	for _, account := range slices.Sorted(maps.Keys(kept)) {
		w.Append(*kept[account])
	}
	return nil
}

// keepUnsent keeps the addresses of a batch's drafts that waited, and at which nothing was ever stored.
func (w Rewriter) keepUnsent(batchID string, keptOf func(syntax.DID) *Entry) error {
	rows, err := w.query(`SELECT account, uri FROM guard_items i WHERE uri <> '' AND seal = `+sealOfBatch+`
		AND NOT EXISTS (SELECT 1 FROM guard_records r WHERE r.uri = i.uri)`, batchID)
	for _, r := range rows {
		kept := keptOf(syntax.DID(r.Text(0)))
		kept.Records[r.Text(1)], kept.Given[r.Text(1)] = "", []string{}
	}
	return err
}

// keepSent adds to kept what a claim left, whose outcome is that it was sent.
func (w Rewriter) keepSent(kept, claim, outcome *Entry) error {
	standing, err := w.records(`account = $1 AND seq = $2`, claim.Account, outcome.seq)
	if err != nil {
		return err
	}
	for n, write := range claim.Writes {
		for _, did := range write.To {
			if !slices.Contains(kept.Contacts, did) {
				kept.Contacts = append(kept.Contacts, did)
			}
		}
		uri := outcome.Results[n].URI
		r, stands := standing[syntax.ATURI(uri)]
		switch {
		case write.Parent != "" && stands:
			kept.Replies[uri] = write.Parent
		case write.Parent != "": // A post whose reply was taken back is not to be answered anew.
			kept.Skipped[write.Parent] = outcome.At
		}
		if !stands {
			continue
		}
		kept.Records[uri] = r.CID
		drafts, err := w.BatchesWithAddress(syntax.ATURI(uri))
		if err != nil {
			return err
		}
		for _, b := range drafts {
			for _, given := range b.CIDsAt(syntax.ATURI(uri)) {
				if given != r.CID && r.CID != "" {
					kept.Given[uri] = append(kept.Given[uri], given)
				}
			}
		}
	}
	return nil
}

// Purge removes what remains in the database's storage of changed and deleted
// rows. It holds up every writer while it writes the whole ledger afresh.
func (s *Store) Purge(ctx context.Context) error { return s.named(s.db.Purge(ctx)) }
