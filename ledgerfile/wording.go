package ledgerfile

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/bskyguard/bskyguard/internal/plain"
)

// Wordings holds, for each state, a pool of sentences for [Receipt.Format] to
// choose from. A state with no pool keeps the built-in English one.
type Wordings map[State][]string

var english = Wordings{
	Refused:          {"A guard stopped it.", "It was turned down by a guard.", "The guards said no."},
	AwaitingApproval: {"It needs a yes from the owner.", "It is waiting for the owner's decision.", "The owner has yet to decide."},
	Scheduled:        {"Its time has not come.", "It is set to go later.", "It is waiting for its time."},
	Rejected:         {"The owner said no.", "The owner turned it down.", "It was declined by the owner."},
	Ready:            {"It is waiting its turn.", "It has yet to leave.", "It is still only a draft."},
	Expired:          {"It waited too long.", "It went stale in the queue.", "It is too old to use."},
	Sent:             {"It went out.", "It was delivered.", "It went through."},
	Failed:           {"It was tried, and it failed.", "The attempt came to nothing.", "The server stored nothing."},
	Unknown:          {"It may or may not have arrived.", "Nobody knows yet whether it arrived.", "There was no clear answer, so check before trying again."},
}

// String returns the summary and then a line for each item, in English.
func (r Receipt) String() string { return r.Format(nil) }

// Format is [Receipt.String] with other wordings. An item's sentence is picked
// by a hash of its batch and index, so it always reads the same.
//
// Whatever the wordings say, code writes each line's state, and NOT SENT on
// every one but [Sent] and [Unknown]. Control characters are escaped.
func (r Receipt) Format(w Wordings) string {
	lines := []string{r.Summary()}
	for _, it := range r.Items {
		pool := w[it.State]
		if len(pool) == 0 {
			pool = english[it.State]
		}
		line := it.heading()
		if len(pool) > 0 {
			hash := sha256.Sum256(fmt.Appendf(nil, "%s/%d", r.Batch, it.Index))
			line += " " + pool[binary.BigEndian.Uint64(hash[:])%uint64(len(pool))]
		}
		if link := it.Link(); link != "" {
			line += " " + link
		}
		if it.Deleted {
			line += " It has since been deleted."
		}
		if it.Reason != "" {
			line += " (" + it.Reason + ")"
		}
		lines = append(lines, plain.Line(line))
	}
	return strings.Join(lines, "\n")
}

// Summary returns one line that counts the items by state:
//
//	batch 3mapbvmrbc22a: 2 of 3 sent; 1 failed, NOT SENT
func (r Receipt) Summary() string {
	if len(r.Items) == 0 {
		return "no batch: NOT SENT"
	}
	var parts []string
	if n := r.Count(Sent); n > 0 {
		parts = append(parts, fmt.Sprintf("%d of %d %s", n, len(r.Items), Sent))
	}
	for _, state := range States() {
		if n := r.Count(state); n > 0 && state != Sent {
			parts = append(parts, fmt.Sprintf("%d %s", n, label(state)))
		}
	}
	summary := "batch " + r.Batch + ": " + strings.Join(parts, "; ")
	if r.Undo {
		summary += " (an undo by " + r.Items[0].DecidedBy + ")"
	}
	return plain.Line(summary)
}

// heading is the part of an item's line that no wording can change.
func (it ReceiptItem) heading() string {
	return fmt.Sprintf("%d. %s: %s.", it.Index+1, it.Kind, label(it.State))
}

func label(s State) string {
	if s == Sent || s == Unknown {
		return string(s)
	}
	return string(s) + ", NOT SENT"
}
