package journal

import (
	"context"
	"slices"
	"time"
)

// A blob that no unfinished batch names may be one that an agent has uploaded
// and is about to name in a draft. These bound how many of those are kept.
const (
	unclaimedFor      = day
	maxUnclaimedBytes = 512 << 20
	maxUnclaimedBlobs = 1000
)

// editableFor is how long the blobs of an expired item stay for an edit, where
// the item cannot be approved again.
const editableFor = 7 * day

// needsBlobsUntil returns when item i no longer needs its blobs, unless more
// entries come. It is zero if the item is finished.
func (b *Batch) needsBlobsUntil(i int) time.Time {
	switch state := b.State(i, time.Time{}); {
	case state == Sent, state == Rejected:
		return time.Time{}
	case state == Refused && !b.Items[i].refused:
		return b.needsBlobsUntil(*b.Items[i].Follows)
	case state == Refused:
		_, until := b.clears(i)
		return until
	case state == Unknown, b.Approval:
		return forever()
	}
	return b.Expires(i).Add(editableFor)
}

// blobListings returns b's places in the table of needed blobs.
func (b *Batch) blobListings() (all []listing) {
	for i := range b.Items {
		for _, id := range b.Items[i].Blobs {
			if until := b.needsBlobsUntil(i); !until.IsZero() {
				all = append(all, listing{blobBatches, hashed(id) + moment(until) + number(b.row) + number(int64(i))})
			}
		}
	}
	return all
}

// needsBlob reports whether an unfinished batch names a blob.
func (tx *Tx) needsBlob(id string) bool {
	for range blobBatches.ascend(tx.index, under(hashed(id)).from(moment(tx.Now))) {
		return true
	}
	return false
}

// SweepBlobs deletes the blobs that no unfinished batch names, if they have been
// unused for a day or are the oldest of too many. It returns how many those were.
func (j *Journal) SweepBlobs(ctx context.Context) (dropped int, err error) { return j.sweep(ctx, nil) }

// DropBlobs is a sweep that also deletes the given blobs, however lately they
// were used, unless an unfinished batch names them.
func (j *Journal) DropBlobs(ctx context.Context, ids ...string) error {
	_, err := j.sweep(ctx, ids)
	return err
}

// sweep holds no lock while it deletes. Whoever seals a blob touches it
// afterwards, and a blob that was touched since it was listed is not deleted.
func (j *Journal) sweep(ctx context.Context, atOnce []string) (dropped int, err error) {
	all, err := j.Blobs(ctx)
	if err != nil {
		return 0, err
	}
	var unclaimed []BlobInfo
	for some := range slices.Chunk(all, idsPerPage) {
		if err := j.View(ctx, func(tx *Tx) error {
			unclaimed = append(unclaimed, slices.DeleteFunc(some, func(b BlobInfo) bool { return tx.needsBlob(b.CID) })...)
			return nil
		}); err != nil {
			return 0, err
		}
	}
	slices.SortFunc(unclaimed, func(a, b BlobInfo) int { return b.Used.Compare(a.Used) })
	now, count, size := j.Now(), 0, int64(0)
	for _, b := range unclaimed {
		fits := count < maxUnclaimedBlobs && size+b.Size <= maxUnclaimedBytes
		if fits && now.Sub(b.Used) < unclaimedFor && !slices.Contains(atOnce, b.CID) {
			count, size = count+1, size+b.Size
			continue
		}
		if err := j.store.Blobs().Delete(ctx, b.CID, b.Used); err != nil {
			return dropped, err
		}
		dropped++
	}
	return dropped, nil
}
