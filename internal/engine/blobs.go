package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/atdata"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/picture"
)

// A PDS deletes a blob that no record has come to name, within hours. So the blobs
// of a draft are kept in the ledger, and uploaded just before it is sent.

const (
	// blobQuota is how many bytes of blobs are kept for one account.
	blobQuota = 512 << 20
	// uploadGrace is how long an agent has to name an upload in a draft, before
	// it may be dropped to make room for another.
	uploadGrace = 10 * time.Minute
)

// An Uploader stores a blob in the account's repo.
type Uploader func(ctx context.Context, mime string, blob Blob) error

// A Blob is a file to upload, which may be too large to hold in memory.
type Blob struct {
	Size int64

	cid  string
	open func() (io.Reader, error)
}

// NewReader returns a reader of the blob. It can seek only to the start, which is
// what indigo needs to send a request again.
func (b Blob) NewReader() io.ReadSeeker { return &blobReader{open: b.open} }

type blobReader struct {
	open func() (io.Reader, error)

	mu sync.Mutex // net/http may still be reading when indigo starts over
	r  io.Reader  // nil before the first read
}

func (b *blobReader) Read(p []byte) (_ int, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.r == nil {
		if b.r, err = b.open(); err != nil {
			return 0, err
		}
	}
	return b.r.Read(p)
}

func (b *blobReader) Seek(offset int64, whence int) (int64, error) {
	if offset != 0 || whence != io.SeekStart {
		return 0, errors.ErrUnsupported
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.r = nil
	return 0, nil
}

// blob returns the file that was sealed under a CID.
func (e *Engine) blob(ctx context.Context, id string) (Blob, error) {
	_, size, err := e.Ledger.OpenBlob(ctx, id)
	return Blob{Size: size, cid: id, open: func() (io.Reader, error) {
		r, _, err := e.Ledger.OpenBlob(ctx, id)
		return r, err
	}}, err
}

// KeepUpload keeps a file that the client is uploading itself, in case a draft that
// names it has to wait. size is negative if it is not known.
func (e *Engine) KeepUpload(ctx context.Context, file io.Reader, size int64) (Blob, error) {
	// A client that cannot say whose it is shares one quota with all others like it.
	account, _ := e.Finder().Account(ctx, "")
	id, err := e.keep(ctx, e.Ledger.KeepBlobToSend, account, file, size)
	if err != nil {
		return Blob{}, err
	}
	blob, err := e.blob(ctx, id)
	open := blob.open
	blob.open = func() (io.Reader, error) {
		r, err := open()
		if err != nil {
			return nil, err
		}
		return &endReader{r, blob.Size, func() { e.logUpkeep(ctx, e.Ledger.TouchBlob(ctx, id)) }}, nil
	}
	return blob, Unavailable(err)
}

// An endReader calls atEnd as it reads the last bytes, and so before any answer to them.
type endReader struct {
	r     io.Reader
	left  int64
	atEnd func()
}

func (r *endReader) Read(p []byte) (int, error) {
	n, err := r.r.Read(p)
	if r.left -= int64(n); n > 0 && r.left == 0 {
		r.atEnd()
	}
	return n, err
}

// DropUpload gives back the room of an upload that the PDS did not take.
func (e *Engine) DropUpload(ctx context.Context, blob Blob) {
	e.dropBlobs(context.WithoutCancel(ctx), blob.cid)
}

// A keeper is [ledger.Store.KeepBlob] or [ledger.Store.KeepBlobToSend].
type keeper func(ctx context.Context, account syntax.DID, file io.Reader, quota int64) (ledger.BlobInfo, error)

// keep makes room for a file, stores it, and returns its CID.
func (e *Engine) keep(ctx context.Context, store keeper, account syntax.DID, file io.Reader, size int64) (string, error) {
	var kept ledger.BlobInfo
	quota, err := e.makeRoom(ctx, account, size)
	if err == nil {
		kept, err = store(ctx, account, file, quota)
	}
	switch {
	case errors.Is(err, ledger.ErrBlobQuota):
		return "", fmt.Errorf("%w: the files that are kept for them may take %d MiB for each account, and this one does not fit; "+
			"try again once the owner has decided some and %d minutes have passed since their upload",
			ErrTooManyWaiting, blobQuota>>20, uploadGrace/time.Minute)
	case err != nil:
		return "", cannotKeep(err)
	}
	return kept.CID, nil
}

// makeRoom sweeps the blobs, and returns the quota for a new one, which is 0 for none
// if the policy holds no drafts. If a file of some size might not fit, it also drops
// those of the account's that are past their grace and that no unfinished batch names.
// It returns ledger.ErrBlobQuota if the file is known not to fit even then.
func (e *Engine) makeRoom(ctx context.Context, account syntax.DID, size int64) (quota int64, _ error) {
	if !e.Policy.MayHold() {
		e.dropBlobs(ctx)
		return 0, nil
	}
	blobs, err := e.Ledger.Blobs(ctx)
	if err != nil {
		return 0, err
	}
	needed := size
	if size < 0 {
		needed = blobQuota / 2
	}
	var old []string
	for _, b := range slices.DeleteFunc(blobs, func(b ledger.BlobInfo) bool { return b.Account != account }) {
		needed += b.Size
		if e.Ledger.Now().Sub(b.Used) > uploadGrace {
			old = append(old, b.CID)
		}
	}
	if needed <= blobQuota {
		old = nil
	}
	e.dropBlobs(ctx, old...)
	used, err := e.Ledger.BlobBytes(ctx, account)
	if err == nil && used+size > blobQuota {
		err = ledger.ErrBlobQuota
	}
	return blobQuota, err
}

// checkScheduledBlobs refuses item i if it asks to wait, and names a blob that may
// be gone by then: one that is neither kept here nor named by a stored record.
func (e *Engine) checkScheduledBlobs(ctx context.Context, account syntax.DID, i int, d ledger.Draft) error {
	if !d.Whole || d.SendAt.IsZero() && d.Ask == "" {
		return nil
	}
	for _, ref := range blobRefs(&d) {
		id, isAtRisk := ref.Ref.String(), false
		_, err := e.blob(ctx, id)
		if errors.Is(err, ledger.ErrNoBlob) {
			isAtRisk, err = e.finder.LacksBlob(ctx, account, id)
		}
		if err != nil {
			return Unavailable(err)
		}
		if isAtRisk {
			return refuseItem(i, fmt.Errorf("the ledger has no copy of blob %s, which the PDS may delete before the item is due; "+
				"give the file itself as the post's image, or upload it through a guarded Go client", id))
		}
	}
	return nil
}

// keepBlobs makes the blobs of a seal durable, before the seal is.
func (e *Engine) keepBlobs(ctx context.Context, seal *ledger.Entry, files map[string]picture.Picture) error {
	for _, file := range files {
		if _, err := e.keep(ctx, e.Ledger.KeepBlob, seal.Account, bytes.NewReader(file.Data), int64(len(file.Data))); err != nil {
			return err
		}
	}
	return e.listUploads(ctx, seal)
}

// listUploads gives each draft that came as a whole record the kept blobs that it
// names. Any other that it names is taken to be on the PDS for good.
func (e *Engine) listUploads(ctx context.Context, seal *ledger.Entry) error {
	for i := range seal.Drafts {
		d := &seal.Drafts[i]
		if !d.Whole {
			continue
		}
		for _, ref := range blobRefs(d) {
			id := ref.Ref.String()
			err := e.Ledger.TouchBlob(ctx, id)
			if err != nil && !errors.Is(err, ledger.ErrNoBlob) {
				return cannotKeep(err)
			}
			if err == nil && !slices.Contains(d.Blobs, id) {
				d.Blobs = append(d.Blobs, id)
			}
		}
	}
	return nil
}

func cannotKeep(err error) error {
	return Unavailable(fmt.Errorf("keeping a file until it is sent: %w", err))
}

// confirmBlobs follows an attempt to seal. Another process may have dropped one of
// the files just before the seal came to name it, so each is kept once more. Then
// they are dropped if no batch that can be sent names them after all.
func (e *Engine) confirmBlobs(ctx context.Context, account syntax.DID, files map[string]picture.Picture) {
	for id, file := range files {
		err := e.Ledger.TouchBlob(ctx, id)
		if errors.Is(err, ledger.ErrNoBlob) {
			_, err = e.Ledger.KeepBlob(ctx, account, bytes.NewReader(file.Data), 0)
		}
		e.logUpkeep(ctx, err)
	}
	if len(files) > 0 {
		e.dropBlobs(ctx, slices.Collect(maps.Keys(files))...)
	}
}

// needsUpload reports whether item i has kept blobs that the PDS may lack. The caller
// of a whole record that never waited has just uploaded its own.
func needsUpload(b *ledger.Batch, i int) bool {
	return len(b.Items[i].Blobs) > 0 && (!b.Items[i].Whole || b.WasHeld(i))
}

// uploadPart uploads the blobs of a part that Resume is about to send. Each gets a
// request of its own through the client, and so uses none of the write's time. An
// unknown part is left to uploadAttempt, since it may well be stored already.
func (e *Engine) uploadPart(ctx context.Context, c Client, b *ledger.Batch, p Part) error {
	if p.unknown || !slices.ContainsFunc(p.items, func(i int) bool { return needsUpload(b, i) }) {
		return nil
	}
	if err := e.locked(ctx, func(tx *ledger.Tx) error { return paused(tx, b.Account) }); err != nil {
		return err
	}
	err := e.upload(ctx, c.Upload, b, p.items)
	if c.TurnsAway(err) {
		return err // Trying again is no cure, and the caller may want to refresh its token.
	}
	return Unavailable(err)
}

// mustUpload reports whether an attempt has blobs that the PDS is yet to be given.
// A new draft is only checked and kept, so its blobs wait too.
func (w *write) mustUpload(a attempt, now time.Time) bool {
	return (!w.Part.resumes() || w.Part.unknown) && slices.ContainsFunc(a.writes, func(view batchctx.Write) bool {
		i := view.Index
		return needsUpload(a.batch, i) && !w.uploaded[i] && a.batch.Standing(i, now) != ledger.AwaitingApproval
	})
}

// uploadAttempt uploads the blobs of an attempt, as the write's own caller.
func (e *Engine) uploadAttempt(ctx context.Context, w *write, a attempt) error {
	w.uploaded = map[int]bool{}
	for _, i := range a.items() {
		w.uploaded[i] = true
	}
	return Unavailable(e.upload(ctx, w.Upload, a.batch, a.items()))
}

// upload gives the PDS the blobs of items, once each. A blob goes with the type
// that its record states, which a narrow OAuth scope requires.
func (e *Engine) upload(ctx context.Context, send Uploader, b *ledger.Batch, items []int) error {
	done := map[string]bool{}
	for _, i := range items {
		d := &b.Items[i].Draft
		if !needsUpload(b, i) {
			continue
		}
		for _, ref := range blobRefs(d) {
			id := ref.Ref.String()
			if done[id] || !slices.Contains(d.Blobs, id) {
				continue
			}
			blob, err := e.blob(ctx, id)
			if err == nil {
				err = send(ctx, ref.MimeType, blob)
			}
			if errors.Is(err, ledger.ErrNoBlob) || errors.Is(err, ledger.ErrBlobChanged) {
				err = fmt.Errorf("%w; restore it from a backup, or seal the item again", err)
			}
			if err != nil {
				return fmt.Errorf("uploading an image of item %d: %w", i+1, err)
			}
			done[id] = true
		}
	}
	return nil
}

// releaseBlobs follows an attempt to send items. The blobs of a whole record are
// left to a later sweep, since the agent that uploaded them may name them again.
func (e *Engine) releaseBlobs(ctx context.Context, b *ledger.Batch, items []int) {
	var ids []string
	for _, i := range items {
		if it := &b.Items[i]; !it.Whole {
			ids = append(ids, it.Blobs...)
		}
	}
	if ids != nil {
		e.dropBlobs(ctx, ids...)
	}
}

func (e *Engine) dropBlobs(ctx context.Context, ids ...string) {
	e.logUpkeep(ctx, e.Ledger.DropBlobs(ctx, ids...))
}

// logUpkeep notes a failure that must not change the result of a call.
func (e *Engine) logUpkeep(ctx context.Context, err error) {
	if err != nil {
		e.Log.WarnContext(ctx, "the blobs in the ledger could not be tidied", "err", err)
	}
}

// blobRefs returns the blobs that a draft's record names.
func blobRefs(d *ledger.Draft) []atdata.Blob {
	if !bytes.Contains(d.Record, []byte(`"mimeType"`)) {
		return nil
	}
	record, _ := atdata.UnmarshalJSON(d.Record) // It was checked when it was drafted.
	return atdata.ExtractBlobs(record)
}
