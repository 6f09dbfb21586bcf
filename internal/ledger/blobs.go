package ledger

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/ipfs/go-cid"
	"github.com/multiformats/go-multihash"
)

// A blob is stored in chunks, each in a transaction of its own, so that neither
// memory nor the wait of other writers grows with its size.
const chunkSize = 512 << 10

// A blob that no unfinished batch names may be one that an agent has uploaded
// and is about to name in a draft. These bound how many of those are kept.
const (
	unclaimedFor      = day
	maxUnclaimedBytes = 512 << 20
	maxUnclaimedBlobs = 1000
)

// maxTransfer is how long a blob may take to arrive or to be sent on, before its
// process is taken to have died.
const maxTransfer = time.Hour

// The errors of kept blobs.
var (
	ErrNoBlob      = errors.New("it is not kept in the ledger")
	ErrBlobChanged = errors.New("the copy in the ledger has been changed or damaged")
	ErrBlobQuota   = errors.New("the account's kept files would pass their quota")
)

// BlobInfo describes a kept blob.
type BlobInfo struct {
	CID     string
	Account syntax.DID
	Size    int64
	Used    time.Time // when it was last kept or touched; in the future while it is being sent on

	id string
}

// BlobCID returns the CID that a PDS gives a blob.
func BlobCID(data []byte) string {
	sum := sha256.Sum256(data)
	return cidOfSum(sum[:])
}

func cidOfSum(sum []byte) string {
	digest, _ := multihash.Encode(sum, multihash.SHA2_256) // It never fails.
	return cid.NewCidV1(cid.Raw, digest).String()
}

// KeepBlob stores all that r holds for an account, durably. Unless quota is 0, it
// fails with [ErrBlobQuota] as soon as the account's blobs, those that are still
// arriving too, would take more bytes than that. After an error nothing is kept.
func (s *Store) KeepBlob(ctx context.Context, account syntax.DID, r io.Reader, quota int64) (BlobInfo, error) {
	return s.keepBlob(ctx, account, r, quota, 0)
}

// KeepBlobToSend is [Store.KeepBlob] for a file that is about to be sent on from the ledger.
// No sweep of any process takes it for one of too many, until [Store.TouchBlob] says that it has been read.
func (s *Store) KeepBlobToSend(ctx context.Context, account syntax.DID, r io.Reader, quota int64) (BlobInfo, error) {
	return s.keepBlob(ctx, account, r, quota, maxTransfer)
}

func (s *Store) keepBlob(ctx context.Context, account syntax.DID, r io.Reader, quota int64, inUseFor time.Duration) (BlobInfo, error) {
	if err := s.Opened(); err != nil {
		return BlobInfo{}, err
	}
	b := BlobInfo{id: s.NewID(), Account: account, Used: s.Now().Add(inUseFor)}
	if err := s.writeBlob(ctx, &b, r, quota); err != nil {
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = s.deleteBlob(cleanup, b.id, forever()) // Or else a sweep does.
		return BlobInfo{}, err
	}
	return b, nil
}

func (s *Store) writeBlob(ctx context.Context, b *BlobInfo, r io.Reader, quota int64) error {
	sum := sha256.New()
	var chunk bytes.Buffer
	for n := 0; ; n++ {
		chunk.Reset()
		size, err := chunk.ReadFrom(io.TeeReader(io.LimitReader(r, chunkSize), sum))
		if err != nil {
			return err
		}
		b.Size += size
		mode, isLast := WriteNoSync, size < chunkSize
		if isLast {
			mode, b.CID = WriteSync, cidOfSum(sum.Sum(nil))
		}
		var fits bool
		err = s.transact(ctx, mode, nil, func(tx *Tx) (err error) {
			if fits, err = tx.claimRoom(*b, quota); fits {
				tx.addChunk(*b, n, chunk.Bytes())
			}
			return err
		})
		if err == nil && !fits {
			return ErrBlobQuota
		}
		if err != nil || isLast {
			return err
		}
	}
}

// claimRoom reports whether b fits in its account's quota. If not, b stops counting
// at once, or every blob that is arriving beside it would be refused too.
func (tx *Tx) claimRoom(b BlobInfo, quota int64) (bool, error) {
	if quota == 0 {
		return true, nil
	}
	others, err := value[int64](tx, `SELECT CAST(COALESCE(SUM(size), 0) AS BIGINT) FROM guard_blobs
		WHERE account = $1 AND id <> $2 AND (cid = '' OR cid <> $3)`, b.Account, b.id, b.CID)
	if err != nil {
		return false, err
	}
	if others+b.Size > quota {
		tx.queue(`UPDATE guard_blobs SET size = 0 WHERE id = $1`, b.id)
		return false, nil
	}
	return true, nil
}

// addChunk adds to a blob. The last chunk brings its CID, and the blob then takes
// the place of the account's earlier copy, which may be damaged.
func (tx *Tx) addChunk(b BlobInfo, n int, data []byte) {
	if b.CID != "" {
		tx.queue(`DELETE FROM guard_chunks WHERE blob_id IN (SELECT id FROM guard_blobs WHERE cid = $1 AND account = $2)`, b.CID, b.Account)
		tx.queue(`DELETE FROM guard_blobs WHERE cid = $1 AND account = $2`, b.CID, b.Account)
	}
	tx.queue(`INSERT INTO guard_blobs VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id) DO UPDATE SET cid = $2, size = $4`, b.id, b.CID, b.Account, b.Size, b.Used)
	if len(data) > 0 {
		tx.queue(`INSERT INTO guard_chunks VALUES ($1, $2, $3)`, b.id, n, data)
	}
}

func (tx *Tx) blobs(where string, args ...any) (blobs []BlobInfo, _ error) {
	rows, err := tx.query(`SELECT cid, account, size, used, id FROM guard_blobs WHERE `+where+` ORDER BY used DESC, id DESC`, args...)
	for _, r := range rows {
		blobs = append(blobs, BlobInfo{r.Text(0), syntax.DID(r.Text(1)), r.Int(2), r.time(3), r.Text(4)})
	}
	return blobs, err
}

func (tx *Tx) blob(id string) (BlobInfo, error) {
	blobs, err := tx.blobs(`cid = $1 AND cid > ''`, id)
	if err != nil {
		return BlobInfo{}, err
	}
	if len(blobs) == 0 {
		return BlobInfo{}, fmt.Errorf("blob %.80q: %w", id, ErrNoBlob)
	}
	return blobs[0], nil
}

// Blobs lists the kept blobs, the last used first.
func (s *Store) Blobs(ctx context.Context) ([]BlobInfo, error) {
	return Query(ctx, s, func(tx *Tx) ([]BlobInfo, error) { return tx.blobs(`cid > ''`) })
}

// BlobBytes returns the size of all the account's blobs.
func (s *Store) BlobBytes(ctx context.Context, account syntax.DID) (int64, error) {
	return Query(ctx, s, func(tx *Tx) (int64, error) {
		return value[int64](tx, `SELECT CAST(COALESCE(SUM(size), 0) AS BIGINT) FROM guard_blobs WHERE account = $1`, account)
	})
}

// TouchBlob marks a blob as just used, which holds off a sweep.
func (s *Store) TouchBlob(ctx context.Context, id string) error {
	return s.transact(ctx, WriteNoSync, nil, func(tx *Tx) error {
		_, err := tx.blob(id)
		tx.queue(`UPDATE guard_blobs SET used = $2 WHERE cid = $1`, id, tx.Now)
		return err
	})
}

// OpenBlob returns a reader of the blob with a CID, and its size. If the stored bytes
// have another CID, the reader fails with [ErrBlobChanged] in place of the last chunk.
func (s *Store) OpenBlob(ctx context.Context, id string) (_ io.Reader, size int64, _ error) {
	b, err := Query(ctx, s, func(tx *Tx) (BlobInfo, error) { return tx.blob(id) })
	if err != nil {
		return nil, 0, err
	}
	return &blobReader{ctx: ctx, store: s, cid: id, left: b.Size, sum: sha256.New()}, b.Size, nil
}

// Blob returns the bytes that have a CID, and never any others.
func (s *Store) Blob(ctx context.Context, id string) ([]byte, error) {
	r, _, err := s.OpenBlob(ctx, id)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	return data, nil
}

type blobReader struct {
	ctx   context.Context
	store *Store
	cid   string

	n     int   // the next chunk
	left  int64 // the bytes from that one on
	sum   hash.Hash
	chunk []byte // the unread part of the one before
	err   error
}

func (r *blobReader) Read(p []byte) (int, error) {
	if len(r.chunk) == 0 && r.err == nil {
		r.chunk, r.err = r.nextChunk()
	}
	if r.err != nil {
		return 0, r.err
	}
	n := copy(p, r.chunk)
	r.chunk = r.chunk[n:]
	return n, nil
}

// nextChunk goes by the CID, since an equal blob may replace this one meanwhile.
func (r *blobReader) nextChunk() ([]byte, error) {
	if r.left <= 0 {
		return nil, io.EOF
	}
	chunk, err := Query(r.ctx, r.store, func(tx *Tx) ([]byte, error) {
		return value[[]byte](tx, `SELECT data FROM guard_chunks WHERE n = $2
			AND blob_id = (SELECT id FROM guard_blobs WHERE cid = $1 ORDER BY used DESC, id DESC LIMIT 1)`, r.cid, r.n)
	})
	if err != nil {
		return nil, err
	}
	if chunk == nil {
		return nil, fmt.Errorf("blob %q: %w", r.cid, ErrNoBlob)
	}
	r.sum.Write(chunk)
	r.n, r.left = r.n+1, r.left-chunkSize
	if r.left <= 0 && cidOfSum(r.sum.Sum(nil)) != r.cid {
		return nil, fmt.Errorf("blob %q: %w", r.cid, ErrBlobChanged)
	}
	return chunk, nil
}

// deleteBlob removes a blob, unless it was used after a time.
func (s *Store) deleteBlob(ctx context.Context, id string, unusedSince time.Time) error {
	return s.transact(ctx, WriteNoSync, nil, func(tx *Tx) error {
		tx.queue(`DELETE FROM guard_chunks WHERE blob_id IN (SELECT id FROM guard_blobs WHERE id = $1 AND used <= $2)`, id, unusedSince)
		tx.queue(`DELETE FROM guard_blobs WHERE id = $1 AND used <= $2`, id, unusedSince)
		return nil
	})
}

// SweepBlobs deletes the blobs that no unfinished batch names, if they have been
// unused for a day or are the oldest of too many. It returns how many those were.
func (s *Store) SweepBlobs(ctx context.Context) (dropped int, err error) { return s.sweep(ctx, nil) }

// DropBlobs is a sweep that also deletes the given blobs, however lately they
// were used, unless an unfinished batch names them.
func (s *Store) DropBlobs(ctx context.Context, ids ...string) error {
	_, err := s.sweep(ctx, ids)
	return err
}

// unclaimedBlobs returns the blobs that no unfinished batch names, the last used first.
func (tx *Tx) unclaimedBlobs() ([]BlobInfo, error) {
	rows, err := tx.query(`SELECT blobs FROM guard_items WHERE blobs_until <> 0 AND blobs_until >= $1`, tx.Now)
	if err != nil {
		return nil, err
	}
	isNeeded := map[string]bool{}
	for _, r := range rows {
		for id := range strings.FieldsSeq(r.Text(0)) {
			isNeeded[id] = true
		}
	}
	// One with no CID is still arriving, unless its writer died long ago.
	blobs, err := tx.blobs(`cid > '' OR used < $1`, tx.Now.Add(-maxTransfer))
	return slices.DeleteFunc(blobs, func(b BlobInfo) bool { return isNeeded[b.CID] }), err
}

// sweep lists the blobs without the lock. Whoever seals a blob touches it
// afterwards, and a blob that was touched since it was listed is not deleted.
func (s *Store) sweep(ctx context.Context, atOnce []string) (dropped int, _ error) {
	unclaimed, err := Query(ctx, s, (*Tx).unclaimedBlobs)
	count, size := 0, int64(0)
	for _, b := range unclaimed {
		mayStay := b.CID != "" && s.Now().Sub(b.Used) < unclaimedFor && !slices.Contains(atOnce, b.CID)
		if mayStay && b.Used.After(s.Now()) { // It is being sent on.
			continue
		}
		if mayStay && count < maxUnclaimedBlobs && size+b.Size <= maxUnclaimedBytes {
			count, size = count+1, size+b.Size
			continue
		}
		if err := s.deleteBlob(ctx, b.id, b.Used); err != nil {
			return dropped, err
		}
		dropped++
	}
	return dropped, err
}

// copyBlobs gives s every blob of src that it lacks.
func (s *Store) copyBlobs(ctx context.Context, src *Store) error {
	blobs, err := src.Blobs(ctx)
	if err != nil {
		return err
	}
	have, err := s.Blobs(ctx)
	if err != nil {
		return err
	}
	for _, b := range blobs {
		if slices.ContainsFunc(have, func(h BlobInfo) bool { return h.CID == b.CID }) {
			continue
		}
		// Its batch may just have been sent.
		if err := s.copyBlob(ctx, src, b); err != nil && !errors.Is(err, ErrNoBlob) {
			return err
		}
	}
	return nil
}

func (s *Store) copyBlob(ctx context.Context, src *Store, b BlobInfo) error {
	r, _, err := src.OpenBlob(ctx, b.CID)
	if err != nil {
		return err
	}
	_, err = s.KeepBlob(ctx, b.Account, r, 0)
	return err
}
