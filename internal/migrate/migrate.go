// Package migrate upgrades a ledger from formats 1 and 2, which releases 0.1 and
// 0.2 wrote as JSON Lines. No other code knows those formats.
//
// An upgrade holds the old ledger's lock throughout. It builds the new ledger
// where nothing uses it, checks that every receipt is the same, and then puts it
// in the old one's place in one step. Killed before that step, it has changed
// nothing. After it, the old releases cannot read the ledger, so they stop.
//
// [OpenFile] does this for a file, and package pgstore for a database.
package migrate

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/ledger/sqlite"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/policy"
)

const (
	progressEvery = 2 * time.Second
	// readAhead is how many entries may be translated and not yet stored.
	readAhead = 4 << 10
)

// Options are the caller's settings for an upgrade.
type Options struct {
	Log *slog.Logger // is told of its progress; nil means slog.Default
	// Repair makes a damaged row a loss, where it would be an error.
	Repair bool
}

// NewOptions applies a caller's options.
func NewOptions[Option ~func(*Options)](opts []Option) (o Options) {
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

func (o Options) log() *slog.Logger { return cmp.Or(o.Log, slog.Default()) }

// Old is a ledger in format 1 or 2, which nothing changes while it is read.
type Old struct {
	Name string // in errors and the log
	// Rows yields each row with its newline, which only the last may lack. It is
	// ranged over more than once.
	Rows iter.Seq2[[]byte, error]
	// Blobs visits each kept image.
	Blobs func(visit func(cid string, data []byte) error) error
	// SetAside holds the torn and damaged rows that were moved out of it.
	SetAside []byte
}

// An Upgrade is the conversion of one old ledger.
type Upgrade struct {
	old     Old
	repair  bool
	log     *slog.Logger
	started time.Time
	logged  time.Time // when progress last was

	rows    int
	lastRow map[string]int // the number of the last row about each batch

	// These are filled as the rows are translated.
	receipts   map[string][sha256.Size]byte // the hash of each batch's, by the old rows
	blobOwners map[string]syntax.DID
	archives   map[archive]bool               // whether each was confirmed
	policies   map[syntax.DID]map[string]bool // of each account's latest plain request and later seals
	losses     []ledger.Loss
}

// Begin reads through old, and returns its upgrade.
func Begin(ctx context.Context, old Old, o Options) (*Upgrade, error) {
	now := time.Now()
	u := &Upgrade{old: old, repair: o.Repair, log: o.log(), started: now, logged: now, lastRow: map[string]int{}}
	for row, err := range old.Rows {
		if err != nil {
			return nil, err
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		u.rows++
		if batch := batchOf(row); batch != "" {
			u.lastRow[batch] = u.rows
		}
	}
	return u, nil
}

// Fill gives the empty ledger store all that the old one holds, and checks that every
// receipt is the same in both. After an error store must be thrown away.
func (u *Upgrade) Fill(ctx context.Context, store *ledger.Store) error {
	now := store.Now()
	u.receipts, u.blobOwners, u.archives = map[string][sha256.Size]byte{}, map[string]syntax.DID{}, map[archive]bool{}
	u.policies = map[syntax.DID]map[string]bool{}
	if err := u.copyEntries(ctx, store, now); err != nil {
		return err
	}
	if err := u.noteApprovals(ctx, store); err != nil {
		return err
	}
	err := u.old.Blobs(func(cid string, data []byte) error {
		if ledger.BlobCID(data) != cid { // The old release would not have sent it either.
			u.log.Warn("a draft's image is damaged, and is left out of the upgraded ledger", "cid", cid)
			return nil
		}
		_, err := store.KeepBlob(ctx, u.blobOwners[cid], bytes.NewReader(data), 0)
		return err
	})
	if err != nil {
		return err
	}
	return u.checkReceipts(ctx, store, now)
}

// ReadOnly returns a ledger that holds all that the old one does, and that refuses
// every write. cause is why the old one cannot be upgraded where it is.
func (u *Upgrade) ReadOnly(ctx context.Context, cause error) (*ledger.Store, error) {
	store := sqlite.Memory() // There may be no room for a temporary file either.
	if err := u.Fill(ctx, store); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	store.RefuseWrites(fmt.Errorf("ledger %s: it can only be read until it is upgraded, so nothing can be sent; "+
		"make it writable, with room for a second copy, and start again: %w", u.old.Name, cause))
	return store, nil
}

// Done logs that the new ledger has taken the old one's place, and returns what a
// repair lost.
func (u *Upgrade) Done() []ledger.Loss {
	u.log.Info("upgraded the ledger; bskyguard 0.1 and 0.2 can no longer use it",
		"ledger", u.old.Name, "rows", u.rows, "took", time.Since(u.started).Round(time.Millisecond))
	return u.losses
}

// copyEntries translates on one processor while it stores on another.
func (u *Upgrade) copyEntries(ctx context.Context, store *ledger.Store, now time.Time) error {
	entries := make(chan *ledger.Entry, readAhead)
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error {
		defer close(entries)
		return u.translate(now, func(e *ledger.Entry) error {
			select {
			case entries <- e:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
	both.Go(func() error {
		return store.Import(ctx, func(yield func(*ledger.Entry, error) bool) {
			for e := range entries {
				if !yield(e, nil) {
					return
				}
			}
		})
	})
	return both.Wait()
}

// noteApprovals notes the accounts that may have been served with approval, so that a
// gateway which is started with no policy does not take over from one that had it. The old
// rows do not say who sealed them, but only a Go agent has guards that are Go code.
func (u *Upgrade) noteApprovals(ctx context.Context, store *ledger.Store) error {
	mayHold := func(recorded string) bool {
		p, goGuards, err := policy.Restore([]byte(recorded), nil)
		return err != nil || len(goGuards) == 0 && p.MayHold() // One that cannot be read may have held writes.
	}
	for account, recorded := range u.policies {
		if !slices.ContainsFunc(slices.Collect(maps.Keys(recorded)), mayHold) {
			continue
		}
		if err := store.SetNote(ctx, policy.ServedNote+account.String(), policy.UnknownPath); err != nil {
			return err
		}
	}
	return nil
}

// checkReceipts reads every batch back from store.
func (u *Upgrade) checkReceipts(ctx context.Context, store *ledger.Store, now time.Time) error {
	checked := 0
	err := store.BatchesSince(ctx, time.Time{}, func(b *ledger.Batch) error {
		sum, err := hashReceipt(b, now)
		if err != nil {
			return err
		}
		if sum != u.receipts[b.ID] {
			return fmt.Errorf("the receipt of batch %s would change", b.ID)
		}
		checked++
		u.progress("checking receipts", checked, len(u.receipts))
		return nil
	})
	if err == nil && checked != len(u.receipts) {
		return fmt.Errorf("it has %d batches, and would have %d", len(u.receipts), checked)
	}
	return err
}

// hashReceipt returns a hash of all that b's receipt is made from.
func hashReceipt(b *ledger.Batch, now time.Time) ([sha256.Size]byte, error) {
	type item struct {
		State    ledger.State
		Reason   string
		Draft    ledger.Draft
		Decision ledger.Decision
		Result   operation.Result
	}
	receipt := struct {
		Account  syntax.DID
		Sealed   time.Time
		Undo     bool
		Replaces string
		Policy   jsontext.Value `json:",omitzero"`
		Items    []item
	}{Account: b.Account, Sealed: b.Sealed, Undo: b.Undo, Replaces: b.Replaces, Policy: b.Policy}
	for i, it := range b.Items {
		// These change in translation.
		it.Key, it.Decision.IgnoresPauses = "", false
		if it.Erased {
			it.Record, it.Result.CID = nil, ""
		}
		receipt.Items = append(receipt.Items, item{b.State(i, now), b.Reason(i, now), it.Draft, it.Decision, it.Result})
	}
	data, err := json.Marshal(receipt, json.Deterministic(true))
	return sha256.Sum256(data), err
}

// progress logs how far a step has come, unless it has lately done so.
func (u *Upgrade) progress(step string, done, total int) {
	if time.Since(u.logged) < progressEvery {
		return
	}
	u.logged = time.Now()
	u.log.Info("upgrading the ledger", "ledger", u.old.Name, "step", step, "done", done, "of", total)
}
