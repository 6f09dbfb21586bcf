package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
)

// An Uploader stores a blob in the account's repo.
type Uploader func(ctx context.Context, mime string, data []byte) error

// uploadPart uploads the blobs of a part that Resume is about to send. Each gets a
// request of its own through the client, and so uses none of the write's time. An
// unknown part is left to uploadAttempt, since it may well be stored already.
func (e *Engine) uploadPart(ctx context.Context, c Client, b *journal.Batch, p Part) error {
	if p.unknown || !slices.ContainsFunc(p.items, func(i int) bool { return len(b.Items[i].Blobs) > 0 }) {
		return nil
	}
	if err := e.locked(ctx, func(tx *journal.Tx) error { return paused(tx, b.Account) }); err != nil {
		return err
	}
	return e.upload(ctx, c.Upload, b, p.items)
}

// mustUpload reports whether an attempt has blobs that the PDS is yet to be given.
// A new draft is only checked and kept, so its blobs wait too.
func (w *write) mustUpload(a attempt, now time.Time) bool {
	return (!w.Part.resumes() || w.Part.unknown) && slices.ContainsFunc(a.writes, func(view batchctx.Write) bool {
		i := view.Index
		return len(a.batch.Items[i].Blobs) > 0 && !w.uploaded[i] && a.batch.Standing(i, now) != journal.AwaitingApproval
	})
}

// uploadAttempt uploads the blobs of an attempt, as the write's own caller.
func (e *Engine) uploadAttempt(ctx context.Context, w *write, a attempt) error {
	w.uploaded = map[int]bool{}
	for _, i := range a.items() {
		w.uploaded[i] = true
	}
	return e.upload(ctx, w.Upload, a.batch, a.items())
}

// upload gives the PDS the blobs of items, once each. A blob goes with the type
// that its record states, which a narrow OAuth scope requires.
func (e *Engine) upload(ctx context.Context, send Uploader, b *journal.Batch, items []int) error {
	done := map[string]bool{}
	for _, i := range items {
		d := &b.Items[i].Draft
		if len(d.Blobs) == 0 {
			continue
		}
		for _, ref := range blobRefs(d) {
			id := ref.Ref.String()
			if done[id] || !slices.Contains(d.Blobs, id) {
				continue
			}
			data, err := e.blob(ctx, id)
			if err == nil {
				err = send(ctx, ref.MimeType, data)
			}
			if err != nil {
				return Unavailable(fmt.Errorf("uploading an image of item %d: %w", i+1, err))
			}
			done[id] = true
		}
	}
	return nil
}

// blob returns the bytes that were sealed under a CID.
func (e *Engine) blob(ctx context.Context, id string) ([]byte, error) {
	if file, held := e.files[id]; held {
		return file.Data, nil
	}
	data, err := e.Ledger.Blob(ctx, id)
	if errors.Is(err, journal.ErrNoBlob) || errors.Is(err, journal.ErrBlobChanged) {
		err = fmt.Errorf("%w; restore it from a backup, or seal the item again", err)
	}
	return data, err
}
