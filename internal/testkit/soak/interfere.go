package main

import (
	"context"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// An interference is what a second client does between a call that got
// ErrOutcomeUnknown and its repeat.
type interference string

const (
	leaveAlone interference = ""
	settling   interference = "settle"
	resolving  interference = "resolve"
)

// interfere acts as the second client. The faults reach it too, and where one
// stops it the job simply goes on without it.
func (w *worker) interfere(ctx context.Context, j job) {
	if j.Between == settling {
		_, _ = guardedxrpc.Settle(ctx, w.second)
	}
	for _, d := range j.Deeds {
		if d.Texts == nil || d.RKeys != nil || !d.deleted() && j.Between != resolving {
			continue
		}
		switch uri := w.find(ctx, d.Texts[0]); {
		case uri == "":
		case d.deleted():
			w.ids[d.Texts[0]] = uri
			_ = w.delete(ctx, uri)
			// If the search before the delete met a fault, only a person can
			// say that the post had arrived.
			w.resolve(ctx, d.Texts[0])
		default:
			w.resolve(ctx, d.Texts[0])
		}
	}
}

// find returns the URI of a recent post with a text, or "".
func (w *worker) find(ctx context.Context, text string) string {
	out, err := atproto.RepoListRecords(ctx, w.second, posts, "", 100, w.Auth.Did, false)
	if err != nil {
		return ""
	}
	for _, r := range out.Records {
		if p, ok := r.Value.Val.(*bsky.FeedPost); ok && p.Text == text {
			return r.Uri
		}
	}
	return ""
}

// resolve records as sent a post that was seen on the PDS.
func (w *worker) resolve(ctx context.Context, text string) {
	open, _ := w.secondLedger.Unsettled(ctx)
	for _, r := range open {
		if i := slices.IndexFunc(r.Items, func(it ledgerfile.ReceiptItem) bool { return it.Text == text }); i >= 0 {
			_ = w.secondLedger.Resolve(ctx, r.Batch, "owner", "it is there", ledgerfile.Sent, i) // Another process may have settled it.
		}
	}
}

// delete deletes a post through the ledger. It does so only once, since a
// second deletion would hide that the post had come back.
func (w *worker) delete(ctx context.Context, uri string) error {
	if w.deleted[uri] {
		return nil
	}
	in := &atproto.RepoDeleteRecord_Input{Repo: w.Auth.Did, Collection: posts, Rkey: syntax.ATURI(uri).RecordKey().String()}
	err := persist(func() error { _, err := atproto.RepoDeleteRecord(ctx, w.second, in); return err })
	w.deleted[uri] = err == nil
	return err
}

// meddle resumes the newest batch with an unknown item, which most often is a
// request that another process has in flight.
//
// It leaves AutoSeal's batches alone: once any caller has been given a write's
// result, its sender's repeat is a new write. It also leaves posts that are to be
// deleted, since nothing can stop a request that has left from landing afterwards.
func (w *worker) meddle(ctx context.Context) error {
	open, err := w.ledger.Unsettled(ctx)
	for _, r := range slices.Backward(open) {
		toDelete := slices.ContainsFunc(r.Items, func(it ledgerfile.ReceiptItem) bool { return strings.Contains(it.Text, deleteMark) })
		if r.Items[0].Labels[routeLabel] != "" && !toDelete {
			_, _ = guardedxrpc.Resume(ctx, w.client, r.Batch) // Its own process sees it through.
			break
		}
	}
	return err
}
