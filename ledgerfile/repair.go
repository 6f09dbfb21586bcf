package ledgerfile

import (
	"context"

	"github.com/bskyguard/bskyguard/internal/ledger/sqlite"
	"github.com/bskyguard/bskyguard/internal/migrate"
)

// A Loss is a damaged entry or image that [Repair] could not save. Type, Batch and
// DID are what could still be read of it, and may be empty.
type Loss struct {
	Line  int    `json:"line"` // the entry's number, from 1; 0 for an image
	Type  string `json:"type,omitempty"`
	Batch string `json:"batch,omitempty"`
	DID   string `json:"did,omitempty"` // of a verdict or an opt-out, which must be recorded again
	Cause string `json:"cause"`

	_ struct{}
}

// Repair makes the damaged ledger file at path sound again, and returns what was
// lost. A sound ledger is left as it is. Other processes may keep it open meanwhile.
//
// If anything was lost, the ledger is left paused. A lost entry may have recorded a
// send, so the unsent items of its batch become [Unknown]; if its batch cannot be
// told, so do those of every earlier one.
func Repair(ctx context.Context, path string) ([]Loss, error) {
	if err := checkPath(path); err != nil {
		return nil, err
	}
	lost, err := migrate.RepairFile(ctx, path, migrate.Options{})
	if err == nil && lost == nil {
		lost, err = sqlite.Repair(ctx, path)
	}
	var losses []Loss
	for _, l := range lost {
		losses = append(losses, Loss{Line: int(l.Seq), Type: l.Type, Batch: l.Batch, DID: l.DID, Cause: l.Cause})
	}
	return losses, err
}
