// Package audit finds what was written to an account without passing its guard, by
// comparing the account's repo with the ledger.
//
//	a := &audit.Auditor{Client: atclient.NewAPIClient(pds), Ledger: ledger, Account: did}
//	report, err := a.Audit(ctx, time.Time{})
//
// What it finds is recorded in the ledger, where guards and drafts take it as a fact.
// Messages are in no repo, so it cannot see them. docs/owner.md describes it.
package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	lookEvery = 30 * time.Second
	// longestWait is between looks at a repo that cannot be read.
	longestWait = 16 * lookEvery
	// maxTries bounds how often a look starts again because the repo or the ledger
	// changed under it.
	maxTries = 3
)

// An Auditor compares one account's repo with a ledger. It is safe for concurrent use,
// and any number of them, in any processes, may share a ledger. Do not copy one, or
// change its fields after the first call.
type Auditor struct {
	// Client reaches the account's PDS. It only reads, and needs no login.
	Client  *atclient.APIClient
	Ledger  *ledgerfile.Ledger
	Account syntax.DID
	Log     *slog.Logger // for Run; nil means [slog.Default]

	looking  sync.Mutex
	lastLook time.Time // when the latest look that succeeded began

	mu      sync.Mutex
	failure error // of the latest look
}

// A Report is what an audit found, oldest first. Marshal it with encoding/json.
type Report struct {
	Since time.Time `json:"since"`
	// Outside has the records that stand in the repo, and that the ledger did not send.
	Outside []ledgerfile.Write `json:"outside"`
	// Gone has the outside writes that deleted or changed a record which the ledger sent.
	Gone []ledgerfile.Write `json:"gone"`
}

func (a *Auditor) store() *ledger.Store { return (*ledger.Store)(a.Ledger) }

// Audit does as [Auditor.Look] does, and reports all that was written outside since a
// time. The zero time means since the ledger began. It goes by when the PDS stored a
// record, and not by its rkey or createdAt. A repo that cannot be read gives an error.
func (a *Auditor) Audit(ctx context.Context, since time.Time) (Report, error) {
	l, err := a.look(ctx)
	if err != nil {
		return Report{}, err
	}
	r := Report{Since: l.to.Since, Outside: []ledgerfile.Write{}, Gone: []ledgerfile.Write{}}
	err = a.store().StandingOutside(ctx, a.Account, func(e *ledger.Entry) error {
		w := reported(e)
		if w.CID != "" {
			r.Outside = append(r.Outside, w)
		}
		if e.Own && !w.At.Before(since) {
			r.Gone = append(r.Gone, w)
		}
		return nil
	})
	if err == nil && !since.IsZero() {
		err = a.failed(l.narrow(ctx, &r, since))
	}
	if err != nil {
		return Report{}, err
	}
	slices.SortStableFunc(r.Outside, func(a, b ledgerfile.Write) int { return a.At.Compare(b.At) })
	return r, nil
}

// reported returns an outside entry as a report lists it.
func reported(e *ledger.Entry) ledgerfile.Write {
	sent := e.Writes[0]
	w := sent.Read(e.Account)
	it := ledgerfile.ReceiptItem{State: ledgerfile.Sent, Kind: w.Kind, Target: cmp.Or(w.Parent.URI, w.Subject.URI).String(), URI: w.URI}
	return ledgerfile.Write{
		ID: e.Seq(), Account: e.Account, At: e.Written, Outside: true, Changed: sent.Action == operation.Put, Alarm: ledgerfile.Alarm(e.Alarm),
		Kind: w.Kind, Text: w.Text, Target: it.Target, URI: w.URI, CID: sent.CID, Link: it.Link(),
	}
}

// narrow makes r list what the PDS stored after since, which may be before the ledger began.
func (l *look) narrow(ctx context.Context, r *Report, since time.Time) error {
	err := l.store().View(ctx, func(tx *ledger.Tx) error {
		_, forgotten, err := tx.Began(l.Account)
		r.Since = latest(since, forgotten).UTC()
		return err
	})
	if err != nil {
		return err
	}
	d, err := l.downloadSince(ctx, r.Since, &download{rev: l.to.Rev})
	if err != nil {
		return err
	}
	l.blocks, l.changes, l.after = d.blocks, map[string]change{}, r.Since
	added, err := source(l.block).walk(d.root, l.isNew)
	if err != nil {
		return err
	}
	for key, id := range added.records {
		if l.isNew(id) {
			l.changes[key] = change{cid: id}
		}
	}
	r.Outside = slices.DeleteFunc(r.Outside, func(w ledgerfile.Write) bool {
		// An exact copy of an old record adds no block, so only its rkey can date it.
		rkey, err := syntax.ParseTID(w.URI.RecordKey().String())
		mayBeCopy := err == nil && rkey.Time().After(r.Since) && w.At.After(r.Since) && added.records[w.URI.Path()].Defined()
		return !mayBeCopy && !l.changes[w.URI.Path()].cid.Defined()
	})
	for keys := range slices.Chunk(slices.Sorted(maps.Keys(l.changes)), ledger.MaxList) {
		err := l.store().View(ctx, func(tx *ledger.Tx) error {
			unrecorded, _, err := l.outsideKeys(tx, keys)
			for _, key := range unrecorded {
				r.Outside = append(r.Outside, reported(new(l.entry(key))))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Look records what was written outside since the last look by any process. If nothing
// was, it costs one small request. Call it before sending drafts that have waited: it
// returns to the owner any that an outside write has overtaken.
func (a *Auditor) Look(ctx context.Context) error {
	_, err := a.look(ctx)
	return err
}

func (a *Auditor) look(ctx context.Context) (l *look, err error) {
	a.looking.Lock()
	defer a.looking.Unlock()
	began := time.Now()
	for range maxTries {
		if l, err = a.lookOnce(ctx); !errors.Is(err, errOvertaken) && !errors.Is(err, errIncomplete) {
			break
		}
	}
	if err == nil {
		a.lastLook, l = began, &look{Auditor: a, to: l.to} // The rest may be large.
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.failure = a.failed(err)
	return l, a.failure
}

func (a *Auditor) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the repo of %s could not be read and compared: %w", a.Account, err)
}

func (a *Auditor) lookOnce(ctx context.Context) (*look, error) {
	l := &look{Auditor: a, changes: map[string]change{}}
	// The ledger is read first, so that the download has all that it calls sent.
	err := a.store().View(ctx, func(tx *ledger.Tx) error {
		positions, err := tx.Positions()
		if err != nil {
			return err
		}
		l.from, l.to = positions[a.Account], positions[a.Account]
		l.to.Seq = tx.LastSeq()
		if l.from.Rev != "" {
			l.after = latest(l.from.Rev.Time(), a.lastLook)
			l.known, err = tx.RecordsAfter(a.Account, l.from.Seq)
			return err
		}
		began, forgotten, err := tx.Began(a.Account)
		l.to.Since = latest(began, forgotten).Truncate(time.Microsecond)
		l.after = l.to.Since
		return err
	})
	if err != nil {
		return nil, err
	}
	head, err := a.latestRev(ctx)
	if err != nil || head == l.from.Rev && len(l.known) == 0 {
		return l, err
	}
	if err = l.compareNew(ctx, head); errors.Is(err, errIncomplete) {
		err = l.compareAll(ctx)
	}
	if err != nil {
		return nil, err
	}
	return l, l.record(ctx)
}

// Err returns why the latest look failed, or nil.
func (a *Auditor) Err() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.failure
}

// Run looks at once and then every half minute, until ctx ends. It logs a look that
// fails, and waits longer before the next.
func (a *Auditor) Run(ctx context.Context) {
	for wait := lookEvery; ; {
		if err := a.Look(ctx); err == nil {
			wait = lookEvery
		} else if ctx.Err() == nil {
			cmp.Or(a.Log, slog.Default()).Warn("outside writes are not being noticed", "cause", err, "retry", wait)
		}
		select {
		case <-time.After(wait):
			wait = min(2*wait, longestWait)
		case <-ctx.Done():
			return
		}
	}
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
