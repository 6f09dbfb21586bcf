// Package batchctx describes what an agent wants to write and what guards see
// of it. It does no I/O.
//
// An agent builds an [Item] for each write, with [Post], [Reply], [Thread],
// [Repost], [Message], [Record], [Put] or [Delete]. Methods such as
// [Item.WithImage] and [Item.WithQuote] add to a post, and [Split] makes a thread
// of a long text. Package guardedxrpc seals items into a [Batch], and [NewContext]
// carries the batch to the transport, which lets through only the writes that it
// holds.
//
// A [Guard] judges the items as [Write] values, with the help of [Facts], and
// answers with a [Result]. The built-in ones are in package guards.
package batchctx

import (
	"context"

	"github.com/bskyguard/bskyguard/internal/draft"
)

// A Batch is a set of sealed items. Get one from guardedxrpc.Seal and hand it
// to [NewContext].
//
// A Batch is immutable, and is only a handle: its contents, and the proof that
// they passed the guards, are in the ledger. A nil, zero or refused Batch
// authorises nothing.
type Batch draft.Batch

// ID names the batch in the ledger. It is "" for a nil or zero Batch.
func (b *Batch) ID() string {
	if b == nil {
		return ""
	}
	return (*draft.Batch)(b).ID()
}

type contextKey struct{}

// NewContext returns a context under which a guarded client may send the items
// of b, each at most once, and nothing else.
func NewContext(ctx context.Context, b *Batch) context.Context {
	return context.WithValue(ctx, contextKey{}, b)
}

// FromContext returns the batch that [NewContext] put in ctx. If that was nil,
// it returns nil and true: the failed seal of a batch must not turn into a
// write that needs none.
func FromContext(ctx context.Context) (*Batch, bool) {
	b, ok := ctx.Value(contextKey{}).(*Batch)
	return b, ok
}
