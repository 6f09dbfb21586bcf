package ledgerfile

import (
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

// An UndoScope chooses the writes that guardedxrpc.Undo takes back. Set one of
// Batch, Post and Since. The times are those at which the writes left.
type UndoScope struct {
	Batch string    `json:"batch,omitempty"`
	Items []int     `json:"items,omitempty"` // of Batch, from 0; none means all
	Post  string    `json:"post,omitempty"`  // an AT-URI or a bsky.app link
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"` // zero means now
}

// An UndoList says what an undo would do, or did, about each write in its scope.
// Marshal it with encoding/json.
type UndoList struct {
	// Scope has its Until set, so an undo of it deletes nothing that was
	// written after the list was made.
	Scope UndoScope  `json:"scope"`
	Items []UndoItem `json:"items"` // newest first
	// Drafts has, by batch, the items of Scope's batch that are [Draft.Outgoing] or [AwaitingApproval].
	// For a period it has all the account's outgoing items.
	// guardedxrpc.Undo leaves them, so give them to [Ledger.Stop] first.
	Drafts map[string][]int `json:"drafts,omitempty"`
}

// An UndoItem is one write of an [UndoList].
type UndoItem struct {
	Batch  string     `json:"batch"`
	Index  int        `json:"index"` // in Batch, from 0
	Result UndoResult `json:"result"`
	Reason string     `json:"reason,omitempty"` // why it is kept or unknown

	At     time.Time     `json:"at"` // when it left
	Kind   batchctx.Kind `json:"kind"`
	Text   string        `json:"text,omitempty"`
	Target string        `json:"target,omitempty"` // as in a ReceiptItem
	URI    syntax.ATURI  `json:"uri,omitempty"`
}

// An UndoResult is what an undo does about one write.
type UndoResult string

// The results of an undo.
const (
	UndoToDelete UndoResult = "to_delete" // it is stored just as it was sent
	UndoDeleted  UndoResult = "deleted"   // by this undo
	UndoGone     UndoResult = "gone"      // it had been deleted already
	UndoKept     UndoResult = "kept"      // an undo cannot or must not take it back
	UndoUnknown  UndoResult = "unknown"   // it was not found, and may yet arrive
)

// Count returns how many of the list's items have result.
func (l UndoList) Count(result UndoResult) (n int) {
	for _, it := range l.Items {
		if it.Result == result {
			n++
		}
	}
	return n
}
