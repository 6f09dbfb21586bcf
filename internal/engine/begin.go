package engine

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/bskyguard/bskyguard/internal/compose"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// begin finds out whose write this is, checks that its operations can be read,
// and gives it a batch if it has none.
func (e *Engine) begin(ctx context.Context, w *write) (err error) {
	w.learnt = learnt{waited: map[string]time.Duration{}, searches: map[string]evidence{}, twins: map[string]bool{}}
	if w.Part.batch != w.Batch || len(w.Part.items) != len(w.Request.Ops) {
		w.Part = Part{} // It is about some other request.
	}
	if w.Batch != "" {
		if err := e.usePolicyOf(ctx, w); err != nil {
			return err
		}
	}
	blankOps(e.blanker(ctx), w.Request.Ops)
	f := e.Finder()
	if w.account, err = f.Account(ctx, w.Request.Repo); err != nil {
		return Unavailable(err)
	}
	for i, op := range w.Request.Ops {
		if w.Request.Ops[i], err = compose.Resolved(ctx, f, w.account, op); errors.As(err, new(compose.BadInput)) {
			return Refuse(w.Batch, RuleRequest, fmt.Sprintf("operation %d: %v", i+1, err))
		} else if err != nil {
			return Unavailable(err)
		}
	}
	if w.Batch == "" {
		if err := w.autoSeal(e.Settings, e.Ledger.Now(), e.Ledger.NewID); err != nil {
			return err
		}
		return e.listUploads(ctx, w.seal)
	}
	for _, op := range w.Request.Ops {
		w.keys = append(w.keys, op.Key(w.account))
	}
	return nil
}

// autoSeal makes the request a batch of its own. That is recorded along with
// its claim, so that a write waits for the disk twice and not three times.
func (w *write) autoSeal(s *Settings, now time.Time, newID func() string) (err error) {
	drafts := make([]journal.Draft, len(w.Request.Ops))
	for i, op := range w.Request.Ops {
		drafts[i] = journal.Draft{Op: compose.WithPostKey(op, newID), Whole: true}
		w.Part.items = append(w.Part.items, i)
	}
	if w.seal, err = s.newSeal(journal.Entry{Batch: newID(), At: now, Account: w.account, Drafts: drafts}, true); err != nil {
		return err
	}
	fingerprint := sha256.New()
	for i, d := range drafts {
		w.keys = append(w.keys, d.Key)
		fingerprint.Write([]byte(d.Key))
		// A post's rkey only tells its time, but another record's may be its name.
		if op := w.Request.Ops[i]; op.Action == operation.Create && op.Collection != operation.Posts {
			fingerprint.Write([]byte(op.RKey))
		}
	}
	w.Batch, w.seal.Auto = w.seal.Batch, fmt.Sprintf("%.16x", fingerprint.Sum(nil))
	return nil
}
