package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bluesky-social/indigo/atproto/atdata"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// A PDS deletes a blob that no record has come to name, within hours. So the
// blobs of a draft are kept beside the ledger, and upload.go sends them.

// KeepUpload keeps a blob that the client has uploaded itself, in case a draft
// that names it has to wait.
func (e *Engine) KeepUpload(ctx context.Context, data []byte) error {
	_, err := e.Ledger.PutBlob(ctx, data)
	if errors.Is(err, journal.ErrNoBlobStore) {
		return nil // Its draft may not have to wait, and listUploads speaks if it does.
	} else if err != nil {
		return Unavailable(fmt.Errorf("keeping the upload for the owner's approval: %w", err))
	}
	e.dropBlobs(ctx)
	return nil
}

// listUploads gives each waiting draft that came as a whole record the kept blobs
// that it names. Any other that it names is taken to be on the PDS for good.
func (e *Engine) listUploads(ctx context.Context, seal *journal.Entry) error {
	for i := range seal.Drafts {
		d := &seal.Drafts[i]
		if !d.Whole {
			continue
		}
		for _, ref := range blobRefs(d) {
			id := ref.Ref.String()
			if err := e.Ledger.TouchBlob(ctx, id); err != nil && !errors.Is(err, journal.ErrNoBlob) {
				return cannotKeep(i, err)
			} else if err == nil && !slices.Contains(d.Blobs, id) {
				d.Blobs = append(d.Blobs, id)
			}
		}
	}
	return nil
}

// keepBlobs makes the blobs of a seal durable, before the seal is. Where the
// ledger cannot keep any, an image that need not wait is sent from this call's memory.
func (e *Engine) keepBlobs(ctx context.Context, seal *journal.Entry) error {
	kept := map[string]bool{}
	for i, d := range seal.Drafts {
		for _, id := range d.Blobs {
			if kept[id] {
				continue
			}
			_, err := e.Ledger.PutBlob(ctx, e.files[id].Data)
			if waits := seal.Approval && !d.Exempt; err != nil && (waits || !errors.Is(err, journal.ErrNoBlobStore)) {
				return cannotKeep(i, err)
			}
			kept[id] = err == nil
		}
	}
	return e.listUploads(ctx, seal)
}

// confirmBlobs follows an attempt to seal. Another process may have dropped one of
// the files just before the seal came to name it, so each is kept once more. Then
// they are dropped if no batch that can be sent names them after all.
func (e *Engine) confirmBlobs(ctx context.Context) {
	if len(e.files) == 0 {
		return
	}
	var ids []string
	for id, file := range e.files {
		ids = append(ids, id)
		err := e.Ledger.TouchBlob(ctx, id)
		if errors.Is(err, journal.ErrNoBlob) {
			_, err = e.Ledger.PutBlob(ctx, file.Data)
		}
		e.logUpkeep(ctx, err)
	}
	e.dropBlobs(ctx, ids...)
}

// releaseBlobs follows an attempt to send items. The blobs of a whole record are
// left to a later sweep, since the agent that uploaded them may name them again.
func (e *Engine) releaseBlobs(ctx context.Context, b *journal.Batch, items []int) {
	var ids []string
	hasBlobs := false
	for _, i := range items {
		it := &b.Items[i]
		if hasBlobs = hasBlobs || len(it.Blobs) > 0; !it.Whole {
			ids = append(ids, it.Blobs...)
		}
	}
	if hasBlobs {
		e.dropBlobs(ctx, ids...)
	}
}

func (e *Engine) dropBlobs(ctx context.Context, ids ...string) {
	e.logUpkeep(ctx, e.Ledger.DropBlobs(ctx, ids...))
}

// logUpkeep notes a failure that must not change the result of a call.
func (e *Engine) logUpkeep(ctx context.Context, err error) {
	if err != nil && !errors.Is(err, journal.ErrNoBlobStore) {
		e.Log.WarnContext(ctx, "the blobs beside the ledger could not be tidied", "err", err)
	}
}

func cannotKeep(item int, err error) error {
	return Unavailable(fmt.Errorf("keeping the image of item %d until it is sent: %w", item+1, err))
}

// blobRefs returns the blobs that a draft's record names.
func blobRefs(d *journal.Draft) []atdata.Blob {
	record, err := atdata.UnmarshalJSON(d.Record)
	if err != nil {
		return nil // It is a delete, or will be refused for not being atproto data.
	}
	return atdata.ExtractBlobs(record)
}
