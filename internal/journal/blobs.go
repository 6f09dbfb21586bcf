package journal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/multiformats/go-multihash"
)

// The errors of kept blobs.
var (
	ErrNoBlob      = errors.New("it is not kept beside the ledger")
	ErrBlobChanged = errors.New("the copy beside the ledger has been changed or damaged")
	ErrNoBlobStore = errors.New("this ledger cannot keep images")
)

// A BlobStore keeps the files that drafts name, by CID. It takes no part in the
// ledger's lock, and is safe for concurrent use. Any method may fail with
// [ErrNoBlobStore].
type BlobStore interface {
	// Put stores data durably, in place of whatever the CID had.
	Put(ctx context.Context, id string, data []byte, now time.Time) error
	// Touch sets a blob's time, or returns ErrNoBlob.
	Touch(ctx context.Context, id string, now time.Time) error
	// Get returns a blob's bytes unchecked, or ErrNoBlob.
	Get(ctx context.Context, id string) ([]byte, error)
	List(ctx context.Context) ([]BlobInfo, error)
	// Delete removes a blob, if it is there and its time is not after unusedSince.
	Delete(ctx context.Context, id string, unusedSince time.Time) error
}

// BlobInfo describes a kept blob.
type BlobInfo struct {
	CID  string
	Size int64
	Used time.Time // when it was last put or touched
}

// BlobCID returns the CID that a PDS gives a blob.
func BlobCID(data []byte) string {
	id, _ := cid.NewPrefixV1(cid.Raw, multihash.SHA2_256).Sum(data) // It fails only for an unknown hash.
	return id.String()
}

// IsBlobCID reports whether id has the form of what [BlobCID] returns, and so is
// safe as the name of a file.
func IsBlobCID(id string) bool {
	c, err := cid.Decode(id)
	return err == nil && c.Prefix() == cid.Prefix{Version: 1, Codec: cid.Raw, MhType: multihash.SHA2_256, MhLength: 32} && c.String() == id
}

// PutBlob keeps data durably, and returns its CID.
func (j *Journal) PutBlob(ctx context.Context, data []byte) (string, error) {
	id := BlobCID(data)
	return id, j.withBlob(id, func(s BlobStore) error { return s.Put(ctx, id, data, j.Now()) })
}

// TouchBlob marks a blob as just used, which holds off a sweep.
func (j *Journal) TouchBlob(ctx context.Context, id string) error {
	return j.withBlob(id, func(s BlobStore) error { return s.Touch(ctx, id, j.Now()) })
}

// Blob returns the bytes that have a CID, and never any others.
func (j *Journal) Blob(ctx context.Context, id string) (data []byte, err error) {
	err = j.withBlob(id, func(s BlobStore) error {
		if data, err = s.Get(ctx, id); err == nil && BlobCID(data) != id {
			data, err = nil, ErrBlobChanged
		}
		return err
	})
	return data, err
}

// Blobs lists the kept blobs, in no order.
func (j *Journal) Blobs(ctx context.Context) ([]BlobInfo, error) {
	if err := j.Opened(); err != nil {
		return nil, err
	}
	return j.store.Blobs().List(ctx)
}

// DeleteBlob removes a blob, if it is there, whether or not a batch needs it.
func (j *Journal) DeleteBlob(ctx context.Context, id string) error {
	return j.withBlob(id, func(s BlobStore) error { return s.Delete(ctx, id, forever()) })
}

func (j *Journal) withBlob(id string, do func(BlobStore) error) error {
	err := j.Opened()
	if err == nil && !IsBlobCID(id) {
		err = ErrNoBlob
	} else if err == nil {
		err = do(j.store.Blobs())
	}
	if err != nil {
		return fmt.Errorf("blob %.80q: %w", id, err)
	}
	return nil
}

func forever() time.Time { return time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC) }

// CopyBlobs gives j every blob of src that it lacks, as it is.
func (j *Journal) CopyBlobs(ctx context.Context, src *Journal) error {
	all, err := src.Blobs(ctx)
	if err != nil || len(all) == 0 {
		return err
	}
	for _, b := range all {
		if _, err := j.Blob(ctx, b.CID); err == nil {
			continue
		}
		data, err := src.store.Blobs().Get(ctx, b.CID)
		if err == nil {
			err = j.withBlob(b.CID, func(s BlobStore) error { return s.Put(ctx, b.CID, data, b.Used) })
		}
		if err != nil && !errors.Is(err, ErrNoBlob) { // Its batch may just have been sent.
			return err
		}
	}
	return nil
}
