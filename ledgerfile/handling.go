package ledgerfile

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
)

// A Status says what became of a post or a conversation that the account could answer.
// It is "" if nothing has been done about it.
type Status string

// The statuses.
const (
	StatusWaiting   Status = "waiting"   // an answer awaits the owner, or is on its way
	StatusScheduled Status = "scheduled" // an answer goes out at its time
	StatusSent      Status = "sent"      // the account has answered
	StatusEdited    Status = "edited"    // the answer went out in the owner's words
	StatusRejected  Status = "rejected"  // the owner rejected the answer
	StatusRefused   Status = "refused"   // a guard refused the answer
	StatusFailed    Status = "failed"    // the answer did not go out, and will not by itself
	StatusSkipped   Status = "skipped"   // the agent, or the owner, chose not to answer
	StatusEscalated Status = "escalated" // the agent asked for a person, who has yet to decide
)

// A Handling is what became of a post or a conversation.
type Handling struct {
	Status Status `json:"status,omitempty"`
	// Left is set if the owner has said that the agent is not to answer it.
	Left   bool   `json:"left,omitempty"`
	Reason string `json:"reason,omitempty"` // the owner's, a guard's or the agent's own
	Text   string `json:"text,omitempty"`   // of the answer, after any edit
	Batch  string `json:"batch,omitempty"`  // that holds the answer

	_ struct{}
}

// IsOpen reports whether it still needs the agent to answer it, or to skip it.
func (h Handling) IsOpen() bool {
	return !h.Left && slices.Contains([]Status{"", StatusRejected, StatusRefused, StatusFailed}, h.Status)
}

// Handling returns what became of a post, given its at:// URI and a zero wrote, or of a
// conversation, given its ID and the time at which the other person last wrote in it.
// An agent that asks this before it drafts needs no memory of its own.
func (l *Ledger) Handling(ctx context.Context, account syntax.DID, target string, wrote time.Time) (h Handling, err error) {
	err = l.ledger().View(ctx, func(tx *ledger.Tx) (err error) {
		h, err = handlingOf(tx, account, target, wrote)
		return err
	})
	return h, err
}

// A step is one draft or skip for a target.
type step struct {
	Handling
	at time.Time
}

// rank puts first what holds whatever came after it. Among equals the latest holds.
func (s step) rank() int {
	switch {
	case s.Status == StatusWaiting, s.Status == StatusScheduled:
		return 4
	case s.Status == StatusEscalated:
		return 3
	case s.Status == StatusSent, s.Status == StatusEdited:
		return 2
	case s.Left:
		return 1
	}
	return 0
}

func handlingOf(tx *ledger.Tx, account syntax.DID, target string, wrote time.Time) (Handling, error) {
	drafts, err := draftSteps(tx, account, target)
	if err != nil {
		return Handling{}, err
	}
	skips, err := skipSteps(tx, account, target, drafts)
	if err != nil {
		return Handling{}, err
	}
	replies, err := tx.RepliesTo(account, syntax.ATURI(target))
	if err != nil {
		return Handling{}, err
	}
	var best step
	if len(replies) > 0 { // It may be archived, or have been written in the app.
		best.Status = StatusSent
	}
	isLeft := false
	for _, s := range slices.Concat(drafts, skips) {
		isPending := s.Status == StatusWaiting || s.Status == StatusScheduled
		if s.at.Before(wrote) && !isPending || s.Status == StatusEscalated && hasOutsideReply(replies) {
			continue
		}
		isLeft = isLeft || s.Left
		if s.rank() > best.rank() || s.rank() == best.rank() && !s.at.Before(best.at) {
			best = s
		}
	}
	best.Left = isLeft
	return best.Handling, nil
}

// hasOutsideReply reports whether one of replies did not go through the ledger, and so is a person's.
func hasOutsideReply(replies []ledger.Reply) bool {
	return slices.ContainsFunc(replies, func(r ledger.Reply) bool { return r.Claim == "" })
}

func draftSteps(tx *ledger.Tx, account syntax.DID, target string) (steps []step, _ error) {
	batches, err := tx.BatchesAnswering(account, target)
	if err != nil {
		return nil, err
	}
	editReasons := map[string]string{} // by the batch of the edit
	for _, b := range batches {
		for i := range b.Items {
			it := &b.Items[i]
			if b.Target(i) != target {
				continue
			}
			if it.Decision.ReplacedBy != "" {
				editReasons[it.Decision.ReplacedBy] = it.Decision.EditReason()
				continue
			}
			s := step{Handling{Status: statusOf(b, i, tx.Now), Reason: b.Reason(i, tx.Now), Text: it.Read(account).Text, Batch: b.ID}, it.Added}
			switch s.Status {
			case StatusRejected:
				s.Reason, s.at = it.Decision.Reason, it.Decision.At
			case StatusSent, StatusEdited:
				s.Reason, s.at = editReasons[b.ID], it.Settled
			default:
			}
			steps = append(steps, s)
		}
	}
	return steps, nil
}

func statusOf(b *ledger.Batch, i int, now time.Time) Status {
	switch state := b.State(i, now); {
	case state == ledger.Sent && (b.Replaces != "" || b.By != ""):
		return StatusEdited
	case state == ledger.Sent:
		return StatusSent
	case state == ledger.Scheduled:
		return StatusScheduled
	case state == ledger.AwaitingApproval, state == ledger.Unknown, b.GoesUnasked(i) && slices.Contains(b.Sendable(now), i):
		return StatusWaiting
	case state == ledger.Rejected:
		return StatusRejected
	case state == ledger.Refused:
		return StatusRefused
	}
	return StatusFailed
}

func skipSteps(tx *ledger.Tx, account syntax.DID, target string, drafts []step) (steps []step, _ error) {
	entries, err := tx.SkipsOf(account, target)
	for _, e := range entries {
		s := step{Handling{Status: StatusSkipped, Reason: e.Reason}, e.At}
		if e.Ask {
			s.Status = StatusEscalated
		}
		if e.Type == ledger.TypeLeave {
			steps = slices.DeleteFunc(steps, func(ask step) bool { return ask.Status == StatusEscalated })
			// The owner may have left it in rejecting a draft.
			if i := slices.IndexFunc(drafts, func(d step) bool { return d.Status == StatusRejected && d.at.Equal(e.At) }); i >= 0 {
				s = drafts[i]
			}
			s.Left = true
		}
		steps = append(steps, s)
	}
	return steps, err
}

// redraftTime is how long the agent has to redraft a refused answer before the owner is asked.
const redraftTime = 10 * time.Minute

// An Unanswered is a post or a conversation that needs a person.
type Unanswered struct {
	Account syntax.DID
	Target  string    // a post's at:// URI, or a conversation's ID
	At      time.Time // when the agent asked, or was refused

	// Ask is the agent's reason for asking. If it is "", Refused is set.
	Ask string
	// Refused is the agent's last answer, which the guards refused, and Batch is its batch.
	Refused ReceiptItem
	Batch   string

	_ struct{}
}

// IsPost reports whether Target is a post, and not a conversation.
func (u Unanswered) IsPost() bool { return strings.HasPrefix(u.Target, "at://") }

// Unanswered returns, oldest first, what needs a person: each target for which the agent
// asked with [Skip.Ask], or whose answer was refused and not redrafted within ten
// minutes. It stays until the owner calls guardedxrpc.Answer or [Ledger.Leave].
func (l *Ledger) Unanswered(ctx context.Context) (all []Unanswered, err error) {
	err = l.ledger().View(ctx, func(tx *ledger.Tx) error {
		candidates, err := asksAndRefusals(tx)
		if err != nil {
			return err
		}
		isListed := map[string]bool{}
		for _, u := range candidates {
			key := u.Account.String() + " " + u.Target
			if isListed[key] {
				continue
			}
			var wrote time.Time
			if !u.IsPost() {
				wrote = u.At // What was sent earlier answered an earlier message.
			}
			h, err := handlingOf(tx, u.Account, u.Target, wrote)
			if err != nil {
				return err
			}
			isAnswered := h.Status == StatusSent || h.Status == StatusEdited
			if isPending := h.Status == StatusWaiting || h.Status == StatusScheduled; !isAnswered && (u.Ask != "" || !isPending) {
				all, isListed[key] = append(all, u), true
			}
		}
		return nil
	})
	slices.SortStableFunc(all, func(a, b Unanswered) int { return a.At.Compare(b.At) })
	return all, err
}

func asksAndRefusals(tx *ledger.Tx) (all []Unanswered, _ error) {
	asks, err := tx.OpenAsks()
	if err != nil {
		return nil, err
	}
	for _, e := range asks {
		all = append(all, Unanswered{Account: e.Account, Target: e.Target, At: e.At, Ask: e.Reason})
	}
	err = tx.DroppedAnswers(func(b *ledger.Batch, i int) {
		if at := b.Items[i].Added; tx.Now.Sub(at) >= redraftTime {
			all = append(all, Unanswered{Account: b.Account, Target: b.Target(i), At: at, Refused: newReceipt(b, tx.Now).Items[i], Batch: b.ID})
		}
	})
	return all, err
}
