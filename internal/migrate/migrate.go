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
	"golang.org/x/time/rate"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/ledger/sqlite"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/policy"
)

const progressEvery = 2 * time.Second

// Options are the caller's settings for an upgrade.
type Options struct {
	Log *slog.Logger // is told of its progress; nil means slog.Default
	// Repair makes a damaged row a loss, where it would be an error.
	Repair bool
	// NoUpgrade leaves an old ledger as it is, and opens what it holds only for reading.
	NoUpgrade bool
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
	options Options
	started time.Time

	rows    int
	lastRow map[string]int // the number of the last row about each batch

	// These are filled as the rows are translated.
	blobOwners map[string]syntax.DID
	archives   map[archive]bool               // whether each was confirmed
	policies   map[syntax.DID]map[string]bool // of each account's latest plain request and later seals
	damage     ledger.Damage
}

// Begin reads through old, and returns its upgrade.
func Begin(ctx context.Context, old Old, o Options) (*Upgrade, error) {
	u := &Upgrade{
		old: old, options: o, started: time.Now(), lastRow: map[string]int{},
		blobOwners: map[string]syntax.DID{}, archives: map[archive]bool{}, policies: map[syntax.DID]map[string]bool{},
	}
	for row, err := range old.Rows {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		u.rows++
		u.lastRow[batchOf(row)] = u.rows
	}
	return u, nil
}

// Fill gives the empty ledger store all that the old one holds, and checks that every
// receipt is the same in both. Call it once. After an error store must be thrown away.
func (u *Upgrade) Fill(ctx context.Context, store *ledger.Store) error {
	if err := u.copyEntries(ctx, store); err != nil {
		return err
	}
	if err := u.noteApprovals(ctx, store); err != nil {
		return err
	}
	err := u.old.Blobs(func(cid string, data []byte) error {
		if ledger.BlobCID(data) != cid { // The old release would not have sent it either.
			u.options.log().Warn("a draft's image is damaged, and is left out of the upgraded ledger", "cid", cid)
			return nil
		}
		_, err := store.KeepBlob(ctx, u.blobOwners[cid], bytes.NewReader(data), 0)
		return err
	})
	if err != nil {
		return err
	}
	return store.RecordDamage(ctx, u.damage)
}

// ReadOnly returns a ledger that holds all that the old one does, and that refuses every
// write. cause is why the old one cannot be upgraded where it is, unless [Options.NoUpgrade] is set.
func (u *Upgrade) ReadOnly(ctx context.Context, cause error) (*ledger.Store, error) {
	open, remedy := sqlite.Temporary, errors.New("open it without ledgerfile.WithoutUpgrade")
	if !u.options.NoUpgrade {
		open = sqlite.Memory // There may be no room for a temporary file either.
		remedy = fmt.Errorf("make it writable, with room for a second copy, and start again: %w", cause)
	}
	store := open()
	if err := u.Fill(ctx, store); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	store.RefuseWrites(fmt.Errorf("ledger %s: it can only be read until it is upgraded, so nothing can be sent; %w", u.old.Name, remedy))
	return store, nil
}

// Done logs that the new ledger has taken the old one's place, and returns what a
// repair lost.
func (u *Upgrade) Done() []ledger.Loss {
	u.options.log().Info("upgraded the ledger; bskyguard 0.1 and 0.2 can no longer use it",
		"ledger", u.old.Name, "rows", u.rows, "took", time.Since(u.started).Round(time.Millisecond))
	return u.damage.Losses
}

// copyEntries stores one step while it translates the next, and checks the one before.
func (u *Upgrade) copyEntries(ctx context.Context, store *ledger.Store) error {
	translated, stored := make(chan step), make(chan step)
	all, ctx := errgroup.WithContext(ctx)
	pass := func(to chan<- step, s step) error {
		select {
		case to <- s:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	all.Go(func() error {
		defer close(translated)
		return u.translate(ctx, func(s step) error { return pass(translated, s) })
	})
	all.Go(func() error {
		defer close(stored)
		for s := range translated {
			if err := store.Import(ctx, s.entries); err != nil {
				return err
			}
			if err := pass(stored, s); err != nil {
				return err
			}
		}
		return nil
	})
	all.Go(func() error {
		doing := "upgrading the ledger"
		if u.options.NoUpgrade {
			doing = "reading the ledger in its old format"
		}
		progress := rate.Sometimes{Interval: progressEvery}
		progress.Do(func() {}) // A short upgrade says only that it is done.
		for s := range stored {
			if err := checkReceipts(ctx, store, s.batches); err != nil {
				return err
			}
			progress.Do(func() {
				u.options.log().Info(doing, "ledger", u.old.Name, "done", s.line, "of", u.rows)
			})
		}
		return nil
	})
	return all.Wait()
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

// checkReceipts reads batches back from store, and compares their receipts.
func checkReceipts(ctx context.Context, store *ledger.Store, batches map[string]*ledger.Batch) error {
	now := store.Now()
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(batches)), ledger.MaxList) {
		stored, err := ledger.Query(ctx, store, func(tx *ledger.Tx) ([]*ledger.Batch, error) { return tx.Batches(ids) })
		if err != nil {
			return err
		}
		if len(stored) != len(ids) {
			return fmt.Errorf("a batch between %s and %s would be lost", ids[0], ids[len(ids)-1])
		}
		for _, b := range stored {
			got, gotErr := receiptOf(b, now)
			want, wantErr := receiptOf(batches[b.ID], now)
			if err := errors.Join(gotErr, wantErr); err != nil {
				return err
			}
			if !bytes.Equal(got, want) {
				return fmt.Errorf("the receipt of batch %s would change", b.ID)
			}
		}
	}
	return nil
}

// A receiptItem is all that an item of a receipt is made from.
type receiptItem struct {
	Account  syntax.DID
	Sealed   time.Time
	Undo     bool
	Replaces string
	Policy   jsontext.Value `json:",omitzero"`
	State    ledger.State
	Reason   string
	Draft    ledger.Draft
	Decision ledger.Decision
	Result   operation.Result
}

// receiptOf returns b's receipt as JSON, less what translation changes.
func receiptOf(b *ledger.Batch, now time.Time) ([]byte, error) {
	var items []receiptItem
	for i, it := range b.Items {
		it.Key, it.Decision.IgnoresPauses = "", false
		if it.Erased {
			it.Record, it.Result.CID = nil, ""
		}
		items = append(items, receiptItem{b.Account, b.Sealed, b.Undo, b.Replaces, b.Policy, b.State(i, now), b.Reason(i, now), it.Draft, it.Decision, it.Result})
	}
	return json.Marshal(items, json.Deterministic(true))
}
