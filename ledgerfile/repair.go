package ledgerfile

import (
	"context"
	"time"

	"github.com/bskyguard/bskyguard/internal/journal/filestore"
)

// A Loss is a damaged row that [Repair] set aside. Type, Batch and DID are what
// could still be read of it, and may be empty.
type Loss struct {
	Line  int    `json:"line"` // from 1
	Type  string `json:"type,omitempty"`
	Batch string `json:"batch,omitempty"`
	DID   string `json:"did,omitempty"` // of a verdict, which must be recorded again
	Cause string `json:"cause"`

	_ struct{}
}

// Repair makes the damaged ledger file at path open again. It moves each row
// that cannot be read to the file path + ".damaged", and returns what was lost.
// A sound ledger is left as it is.
//
// A lost row may have recorded a send, so the unsent items of the batch that it
// names become [Unknown]; if that cannot be read, so do those of every batch
// that was open at that line. Other processes may keep the ledger open meanwhile.
func Repair(ctx context.Context, path string) ([]Loss, error) {
	if err := checkPath(path); err != nil {
		return nil, err
	}
	lost, err := filestore.Repair(ctx, path, time.Now())
	var losses []Loss
	for _, l := range lost {
		losses = append(losses, Loss{Line: l.Line, Type: l.Type, Batch: l.Batch, DID: l.DID, Cause: l.Cause})
	}
	return losses, err
}
