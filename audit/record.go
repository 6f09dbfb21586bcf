package audit

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/ipfs/go-cid"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/secret"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A burst is this many posts, or this many writes of any kind, within burstWindow.
const (
	burstPosts  = 10
	burstWrites = 60
	burstWindow = 5 * time.Minute
)

// nodesPerStep bounds how long the first look holds the ledger's lock at a time.
const nodesPerStep = 1000

var errOvertaken = errors.New("another process kept recording the same changes; try again")

func (l *look) checkPosition(tx *ledger.Tx) error {
	positions, err := tx.Positions()
	if err == nil && positions[l.Account] != l.from {
		return errOvertaken
	}
	return err
}

// step is one of the short transactions that record a look. Those that a power cut loses
// are done again, since the position is the last to move.
func (l *look) step(ctx context.Context, sync bool, fn func(*ledger.Tx) error) error {
	return l.store().UpdateWith(ctx, ledger.Options{NoSync: !sync}, func(tx *ledger.Tx) error {
		if err := l.checkPosition(tx); err != nil {
			return err
		}
		return fn(tx)
	})
}

// record puts in the ledger the changes that it did not make, and then the new tree.
func (l *look) record(ctx context.Context) error {
	if err := l.fetchCopies(ctx); err != nil {
		return err
	}
	r := recorder{look: l}
	for keys := range slices.Chunk(slices.Sorted(maps.Keys(l.changes)), ledger.MaxList) {
		if err := l.step(ctx, false, func(tx *ledger.Tx) error { return r.recordOutside(tx, keys) }); err != nil {
			return err
		}
	}
	byName := func(a, b cid.Cid) int { return cmp.Compare(a.KeyString(), b.KeyString()) }
	for nodes := range slices.Chunk(slices.SortedFunc(maps.Keys(l.newNodes), byName), nodesPerStep) {
		err := l.step(ctx, false, func(tx *ledger.Tx) error {
			for _, id := range nodes {
				tx.KeepNode(l.Account, id.String(), l.blocks[id])
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return l.step(ctx, r.hasFound, func(tx *ledger.Tx) error {
		for id := range l.oldNodes {
			tx.DropNode(l.Account, id.String())
		}
		tx.SetPosition(l.Account, l.to)
		return nil
	})
}

// outsideKeys returns those of keys whose change the ledger cannot account for, and
// what it has at their addresses.
func (l *look) outsideKeys(tx *ledger.Tx, keys []string) (outside []string, known map[syntax.ATURI]ledger.Record, err error) {
	var uris []syntax.ATURI
	for _, key := range keys {
		uris = append(uris, l.uri(key))
	}
	if known, err = tx.RecordsAt(uris); err != nil {
		return nil, nil, err
	}
	unconfirmed, err := tx.UnconfirmedAt(uris)
	if err != nil {
		return nil, nil, err
	}
	for n, key := range keys {
		isStored := func(recorded string) bool { return ledger.SameRecord(l.changes[key].cidText(), recorded) }
		r, isKnown := known[uris[n]]
		switch {
		case r.Seq > l.to.Seq: // The entry may be newer than the download. The next look checks it.
		case isKnown && isStored(r.CID):
		case slices.ContainsFunc(unconfirmed[uris[n]], isStored): // A claim is recorded before its request leaves.
		case r.Own && !l.changes[key].cid.Defined() && l.wasReplaced(tx, uris[n]):
		default:
			outside = append(outside, key)
		}
	}
	return outside, known, tx.Err()
}

// wasReplaced reports whether the ledger sent the like, repost, follow or block at uri, and
// later an equal one. The PDS then deletes the first by itself. An error is left in tx.
func (l *look) wasReplaced(tx *ledger.Tx, uri syntax.ATURI) bool {
	first, _ := tx.LastClaimAt(l.Account, uri)
	return first != nil && slices.ContainsFunc(first.Writes, func(w ledger.Write) bool {
		if w.URI(l.Account) != uri || !w.OnePerSubject() {
			return false
		}
		later, _ := tx.ClaimsByKey(l.Account, w.Key, first.At.Add(-time.Microsecond))
		return slices.ContainsFunc(later, func(c *ledger.Claim) bool { return c.After(first) })
	})
}

// entry describes the change at key.
func (l *look) entry(key string) ledger.Entry {
	c := l.changes[key]
	op := operation.Op{Action: operation.Create}
	op.Collection, op.RKey, _ = strings.Cut(key, "/")
	if !c.cid.Defined() {
		op.Action = operation.Delete
	} else if c.existed {
		op.Action = operation.Put
	}
	record := l.copies[c.cid]
	if l.isNew(c.cid) {
		record = recordJSON(l.blocks[c.cid])
	}
	// A record that cannot be read is still reported, by its address.
	op.Record, _ = operation.Canonical(op.Collection, secret.NewFinder(true, nil).BlankJSON(record))
	w := op.Read(l.Account)

	// A repo keeps no time of writing. The record's own is believed only if it is possible.
	written := l.to.Rev.Time()
	if claimed := op.CreatedAt(); claimed.After(l.after) && claimed.Before(written) {
		written = claimed
	}
	return ledger.Entry{
		Type: ledger.TypeOutside, Account: l.Account, Written: written.UTC(),
		Writes: []ledger.Write{{Op: op, CID: c.cidText(), Kind: w.Kind, Parent: w.Parent.URI.String()}},
	}
}

// A recorder records outside writes, and what follows from them.
type recorder struct {
	*look
	hasFound   bool // an outside write, at which drafts and latest were read
	isRestored bool // it has sent the approved drafts back to the owner
	drafts     []draft
	latest     []*ledger.Entry // the last few outside writes
}

// A draft is an unsent item, with what an outside write can share with it.
type draft struct {
	batch           string
	index           int
	added           time.Time
	uri, changes    syntax.ATURI // that it creates, and that it puts or deletes
	content, parent string
}

func (r *recorder) recordOutside(tx *ledger.Tx, keys []string) error {
	keys, known, err := r.outsideKeys(tx, keys)
	if err == nil && len(keys) > 0 && !r.hasFound {
		r.hasFound, err = true, r.readLedger(tx)
	}
	if err != nil {
		return err
	}
	for _, key := range keys {
		e := r.entry(key)
		alarm, err := r.compareDrafts(tx, e.Writes[0], e.Written)
		if err != nil {
			return err
		}
		if alarm, err = r.alarm(tx, &e, alarm); err != nil {
			return err
		}
		e.Own, e.Alarm = known[r.uri(key)].Own, string(alarm)
		tx.Append(e)
	}
	return nil
}

func (r *recorder) readLedger(tx *ledger.Tx) error {
	batches, err := tx.UnsentDrafts(r.Account)
	if err != nil {
		return err
	}
	for _, b := range batches {
		for i, it := range b.Items {
			d := draft{batch: b.ID, index: i, added: it.Added}
			if !it.Pin { // A pin is applied to the profile as it then stands.
				d.changes = it.ChangedURI(r.Account)
			}
			if state := b.State(i, tx.Now); it.Action == operation.Create && state != ledger.Refused && state != ledger.Rejected && state != ledger.Sent {
				d.uri = it.URI(r.Account)
			}
			if !it.MayBeStored() && !it.Erased && !b.Undo {
				d.content, d.parent = contentOf(it.Op, r.Account), it.Read(r.Account).Parent.URI.String()
			}
			r.drafts = append(r.drafts, d)
		}
	}
	r.latest, err = tx.OutsideBetween(r.Account, r.after.Add(-burstWindow), time.Time{}, 0, burstWrites)
	slices.Reverse(r.latest)
	return err
}

// alarm returns the alarm that e raises, or "". ofDrafts is the one that the drafts gave.
func (r *recorder) alarm(tx *ledger.Tx, e *ledger.Entry, ofDrafts ledgerfile.Alarm) (ledgerfile.Alarm, error) {
	r.latest = append(r.latest[max(0, len(r.latest)-burstWrites):], e)
	posts, writes := 0, 0
	for _, other := range r.latest {
		if other.Written.Sub(e.Written).Abs() > burstWindow {
			continue
		}
		writes++
		if kind := other.Writes[0].Kind; kind == batchctx.KindPost || kind == batchctx.KindReply {
			posts++
		}
	}
	// Some programs give createdAt in whole seconds.
	latest := time.UnixMicro(min(e.Written.Add(time.Second).UnixMicro(), r.to.Rev.Time().UnixMicro()))
	wasPaused, err := tx.WasPaused(r.Account, e.Written, latest)
	switch {
	case err != nil, ofDrafts == ledgerfile.AlarmRestored:
		return ofDrafts, err
	case r.from.Rev == "" && tx.Now.Sub(e.Written) > 24*time.Hour: // The first look can go back for months.
		return "", nil
	case wasPaused:
		return ledgerfile.AlarmPaused, nil
	case ofDrafts == "" && (posts >= burstPosts || writes >= burstWrites):
		return ledgerfile.AlarmBurst, nil
	}
	return ofDrafts, nil
}

// findingName stands where a guard's name would, in the findings that hold a draft.
const findingName = "written outside"

// contentOf is the same for two operations that a reader could not tell apart.
func contentOf(op operation.Op, account syntax.DID) string {
	if content := op.ContentKey(account); content != "" {
		return content
	}
	if op.Action == operation.Put { // A look may not know that a record was there before.
		op.Action = operation.Create
	}
	return op.Key(account)
}

// compareDrafts records what an outside write means for the drafts, and returns the alarm
// that it raises on their account, or "".
func (r *recorder) compareDrafts(tx *ledger.Tx, w ledger.Write, written time.Time) (alarm ledgerfile.Alarm, err error) {
	if len(r.drafts) == 0 {
		return "", nil
	}
	uri, content := w.URI(r.Account), contentOf(w.Op, r.Account)
	if n := slices.IndexFunc(r.drafts, func(d draft) bool { return d.uri == uri }); n >= 0 && w.Action != operation.Delete {
		found := r.drafts[n]
		r.drafts = slices.Delete(r.drafts, n, n+1)
		return ledgerfile.AlarmRestored, r.restore(tx, found, w)
	}
	for _, d := range r.drafts {
		switch {
		case d.content == content:
			alarm = ledgerfile.AlarmDraft
			err = askAgain(tx, d, "the same was written outside bskyguard, at "+uri.String(), batchctx.Say("The same was already written outside bskyguard: ", uri, "."))
		case d.changes == uri && !written.Before(d.added):
			err = askAgain(tx, d, "its record was changed or deleted outside bskyguard", batchctx.Say("You have changed or deleted ", uri, " since, and this would undo that."))
		case d.parent == w.Parent && w.Parent != "":
			err = askAgain(tx, d, "its post was already answered outside bskyguard, in "+uri.String(), batchctx.Say("You have already answered this yourself, in ", uri, "."))
		}
		if err != nil {
			return "", err
		}
	}
	return alarm, nil
}

// askAgain makes a draft that waits need a new approval, and says why.
func askAgain(tx *ledger.Tx, it draft, message string, forOwner batchctx.Wording) error {
	b, err := tx.Batch(it.batch)
	if err != nil || !slices.Contains(b.Waiting(tx.Now), it.index) {
		return err
	}
	items := []int{it.index}
	finding := batchctx.Ruling{Then: batchctx.ThenAsk, Violation: batchctx.Violation{Guard: findingName, Items: items, Message: message, Owner: forOwner}}
	checks := slices.DeleteFunc(slices.Clone(b.Items[it.index].Checks), func(r batchctx.Result) bool { return r.Guard == findingName })
	checks = append(checks, batchctx.Result{Guard: findingName, Measured: items, Rulings: []batchctx.Ruling{finding}})
	tx.Append(ledger.Entry{Type: ledger.TypeAsk, Batch: b.ID, Items: items, Checks: checks})
	return nil
}

// restore records that an item is in the repo, as w, although the ledger never sent it.
// A later state of this ledger did, and may have sent, rejected or undone any other draft.
func (r *recorder) restore(tx *ledger.Tx, it draft, w ledger.Write) error {
	b, err := tx.Batch(it.batch)
	if err != nil {
		return err
	}
	if !r.isRestored {
		r.isRestored = true
		if err := tx.AskAgainForAll(); err != nil {
			return err
		}
	}
	claimID := r.store().NewID()
	w.Item, w.Action, w.Key = it.index, operation.Create, b.Items[it.index].Key
	if w.Record == nil {
		w.Record = b.Items[it.index].Record
	}
	tx.Append(ledger.Entry{Type: ledger.TypeClaim, Batch: b.ID, Claim: claimID, Account: r.Account, Writes: []ledger.Write{w}})
	tx.Append(ledger.Entry{
		Type: ledger.TypeOutcome, Batch: b.ID, Claim: claimID, Items: []int{it.index}, State: ledger.Sent, Uncharged: true,
		Results: []operation.Result{{URI: w.URI(r.Account).String(), CID: w.CID}}, Reason: "it was found in the repo",
	})
	return nil
}
