package ledgerfile

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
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
	StatusWithdrawn Status = "withdrawn" // the agent took its answer back while that waited
	StatusRefused   Status = "refused"   // a guard refused the answer
	StatusFailed    Status = "failed"    // the answer did not go out, and will not by itself
	StatusSkipped   Status = "skipped"   // the agent, or the owner, chose not to answer
	StatusEscalated Status = "escalated" // the agent asked for a person, who has yet to decide
)

// A Handling is what became of a post or a conversation.
type Handling struct {
	Status Status `json:"status,omitempty"`
	// Deleted is set if the answer was sent and is no longer there. That does not open it again.
	Deleted bool `json:"deleted,omitempty"`
	// Left is set if the owner has said that the agent is not to answer it.
	Left   bool   `json:"left,omitempty"`
	Reason string `json:"reason,omitempty"` // the owner's, a guard's or the agent's own
	Text   string `json:"text,omitempty"`   // of the answer, after any edit
	Batch  string `json:"batch,omitempty"`  // that holds the answer
}

// IsOpen reports whether it still needs the agent to answer it, or to skip it.
func (h Handling) IsOpen() bool {
	return !h.Left && slices.Contains([]Status{"", StatusRejected, StatusWithdrawn, StatusRefused, StatusFailed}, h.Status)
}

func (h Handling) isPending() bool { return h.Status == StatusWaiting || h.Status == StatusScheduled }

func (h Handling) isAnswered() bool { return h.Status == StatusSent || h.Status == StatusEdited }

// Handling returns what became of a post, given its at:// URI and a zero wrote, or of a
// conversation, given its ID and the time at which the other person last wrote in it.
// An answer that had to wait does not count for what they wrote after it was drafted.
// An agent that asks this before it drafts needs no memory of its own.
func (l *Ledger) Handling(ctx context.Context, account syntax.DID, target string, wrote time.Time) (Handling, error) {
	return ledger.Query(ctx, l.store(), func(tx *ledger.Tx) (Handling, error) { return handlingOf(tx, account, target, wrote) })
}

// Answered reports whether the account has a reply to the post at uri that was
// sent and not deleted, or whose outcome is unknown.
func (l *Ledger) Answered(ctx context.Context, account syntax.DID, uri syntax.ATURI) (bool, error) {
	replies, err := ledger.Query(ctx, l.store(), func(tx *ledger.Tx) ([]ledger.Reply, error) { return tx.RepliesTo(account, uri) })
	return len(replies) > 0, err
}

// HeldMessages returns, by message ID, when each of the account's messages in a conversation
// was drafted, if it had to wait before it was sent. It answers nothing that came after that.
func (l *Ledger) HeldMessages(ctx context.Context, account syntax.DID, convo string) (map[string]time.Time, error) {
	steps, err := ledger.Query(ctx, l.store(), func(tx *ledger.Tx) ([]step, error) { return draftSteps(tx, account, convo) })
	drafted := map[string]time.Time{}
	for _, s := range steps {
		if s.heldMessage != "" {
			drafted[s.heldMessage] = s.at
		}
	}
	return drafted, err
}

// A step is one draft or skip for a target.
type step struct {
	Handling
	at          time.Time
	heldMessage string // the ID of a message that waited and was sent
}

// rank is lowest for what holds whatever came after it. Among equals the latest holds.
func (s step) rank() int {
	return slices.Index([]bool{s.isPending(), s.Status == StatusEscalated, s.isAnswered() && !s.Deleted, s.Deleted, s.Left, true}, true)
}

func handlingOf(tx *ledger.Tx, account syntax.DID, target string, wrote time.Time) (Handling, error) {
	drafts, draftsErr := draftSteps(tx, account, target)
	skips, skipsErr := skipSteps(tx, account, target, drafts)
	replies, repliesErr := tx.RepliesTo(account, syntax.ATURI(target))
	var best, answer step
	if len(replies) > 0 { // It may be archived, or have been written in the app.
		best.Status = StatusSent
	}
	// A reply that did not go through the ledger is a person's.
	hasPersonAnswered := slices.ContainsFunc(replies, func(r ledger.Reply) bool { return r.Claim == "" })
	isLeft := false
	for _, s := range slices.Concat(drafts, skips) {
		isAsk := s.Status == StatusEscalated
		if s.at.Before(wrote) && !s.isPending() && !isAsk || isAsk && hasPersonAnswered {
			continue
		}
		if s.isAnswered() && !s.Deleted {
			answer = s
		}
		isLeft = isLeft || s.Left
		if s.rank() < best.rank() || s.rank() == best.rank() && !s.at.Before(best.at) {
			best = s
		}
	}
	if best.Status == StatusEscalated {
		best.Text, best.Batch = answer.Text, answer.Batch
	}
	best.Left = isLeft
	return best.Handling, cmp.Or(draftsErr, skipsErr, repliesErr)
}

func draftSteps(tx *ledger.Tx, account syntax.DID, target string) (steps []step, _ error) {
	batches, err := tx.BatchesAnswering(account, target)
	// These are by the batch of an edit.
	editReasons, firstDrafted := map[string]string{}, map[string]time.Time{}
	for _, b := range batches {
		for i := range b.Items {
			it := &b.Items[i]
			if b.Target(i) != target {
				continue
			}
			drafted := cmp.Or(firstDrafted[b.ID], it.Added)
			if edit := it.Decision.ReplacedBy; edit != "" {
				editReasons[edit], firstDrafted[edit] = it.Decision.EditReason(), drafted
				continue
			}
			s := step{Handling: Handling{Status: statusOf(b, i, tx.Now), Reason: b.Reason(i, tx.Now), Text: it.Read(account).Text, Batch: b.ID}, at: it.Added}
			switch s.Status {
			case StatusRejected:
				s.Reason, s.at = it.Decision.Reason, it.Decision.At
			case StatusSent, StatusEdited:
				s.Reason, s.at = editReasons[b.ID], it.Settled
				if b.WasHeld(i) {
					s.at, s.heldMessage = drafted, it.Result.ID
				}
				if s.Deleted, err = isDeleted(tx, ReceiptItem{URI: syntax.ATURI(it.Result.URI), Attempt: Attempt{ID: it.Claim}}); err != nil {
					return nil, err
				}
			default:
			}
			steps = append(steps, s)
		}
	}
	return steps, err
}

func statusOf(b *ledger.Batch, i int, now time.Time) Status {
	switch state := b.State(i, now); {
	case state == Sent && (b.Replaces != "" || b.By != ""):
		return StatusEdited
	case state == Sent:
		return StatusSent
	case state == Scheduled:
		return StatusScheduled
	case state == AwaitingApproval, state == Unknown, b.GoesUnasked(i) && slices.Contains(b.Sendable(now), i):
		return StatusWaiting
	case b.IsWithdrawn(i, now):
		return StatusWithdrawn
	case state == Rejected:
		return StatusRejected
	case state == Refused:
		return StatusRefused
	}
	return StatusFailed
}

func skipSteps(tx *ledger.Tx, account syntax.DID, target string, drafts []step) (steps []step, _ error) {
	entries, err := tx.SkipsOf(account, target)
	for _, e := range entries {
		s := step{Handling: Handling{Status: StatusSkipped, Reason: e.Reason}, at: e.At}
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

// A Skip is a reply that the agent chose not to write.
type Skip struct {
	// Account is whose agent skips it. If it is "", the skip holds for every account.
	Account syntax.DID
	Target  string // the post's at:// URI with its author's DID, or the conversation's ID
	Reason  string
	// Ask passes it to a person; see [Ledger.Unanswered]. It needs an Account.
	Ask bool
	// Bot, if set, is the account whose being a bot was the reason.
	Bot    syntax.DID
	Labels map[string]string
}

// RecordSkip records s and, if s.Bot is set, a bot verdict with the same
// reason, for the same accounts. Target and Reason must not be blank.
func (l *Ledger) RecordSkip(ctx context.Context, s Skip) error {
	if err := errors.Join(required("the target of a skip", s.Target), required("the reason for a skip", s.Reason), ledger.CheckLabels(s.Labels)); err != nil {
		return err
	}
	if s.Ask && s.Account == "" {
		return errors.New("a skip that asks for a person needs the account that is to answer")
	}
	skip := ledger.Entry{Type: ledger.TypeSkip, Account: s.Account, Target: s.Target, Ask: s.Ask, DID: s.Bot, Labels: s.Labels, Reason: s.Reason}
	if s.Bot == "" {
		return l.store().Append(ctx, skip)
	}
	if err := checkAbout("a verdict", s.Bot, s.Reason); err != nil {
		return err
	}
	// The verdict goes first: after a crash it is the one that must be there.
	return l.store().Append(ctx, ledger.Entry{Type: ledger.TypeBot, Account: s.Account, DID: s.Bot, Reason: s.Reason}, skip)
}

// Leave is the owner's word that the account's agent is not to answer a post, or to
// write in a conversation until someone else has. It takes that target off
// [Ledger.Unanswered]. It records by and reason, which must not be blank.
//
// The agent's later answers are refused under any policy. The owner can still approve
// one that already waits, edit it, or write their own with guardedxrpc.Answer.
func (l *Ledger) Leave(ctx context.Context, account syntax.DID, target, by, reason string) error {
	err := errors.Join(required("the account", account.String()), required("what is left", target), required("who leaves it", by), required("the reason for leaving it", reason))
	if err != nil {
		return err
	}
	return l.store().Append(ctx, ledger.Entry{Type: ledger.TypeLeave, Account: account, Target: target, By: by, Reason: reason})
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
	// Handling is what became of it. With an Ask, it has a Text if an answer waits or was sent all the same.
	Handling Handling
}

// IsPost reports whether Target is a post, and not a conversation.
func (u Unanswered) IsPost() bool { return strings.HasPrefix(u.Target, "at://") }

// Unanswered returns, oldest first, what needs a person: each target for which the agent
// asked with [Skip.Ask], or whose answer was refused and not redrafted within ten
// minutes. It stays until the owner calls guardedxrpc.Answer or [Ledger.Leave].
func (l *Ledger) Unanswered(ctx context.Context) (all []Unanswered, err error) {
	err = l.store().View(ctx, func(tx *ledger.Tx) error {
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
			if !h.isAnswered() && (u.Ask != "" || !h.isPending()) {
				u.Handling = h
				all, isListed[key] = append(all, u), true
			}
		}
		return nil
	})
	slices.SortStableFunc(all, func(a, b Unanswered) int { return a.At.Compare(b.At) })
	return all, err
}

func asksAndRefusals(tx *ledger.Tx) (all []Unanswered, _ error) {
	asks, asksErr := tx.OpenAsks()
	for _, e := range asks {
		all = append(all, Unanswered{Account: e.Account, Target: e.Target, At: e.At, Ask: e.Reason})
	}
	err := tx.DroppedAnswers(func(b *ledger.Batch, i int) {
		if at := b.Items[i].Added; tx.Now.Sub(at) >= redraftTime {
			all = append(all, Unanswered{Account: b.Account, Target: b.Target(i), At: at, Refused: newReceipt(b, tx.Now).Items[i], Batch: b.ID})
		}
	})
	return all, cmp.Or(asksErr, err)
}

// A Decision is the owner's rejection or edit of a draft.
type Decision struct {
	At     time.Time     `json:"at"`
	Status Status        `json:"status"` // StatusRejected or StatusEdited
	Batch  string        `json:"batch"`
	Item   int           `json:"item"` // from 0
	Kind   batchctx.Kind `json:"kind"`
	Target string        `json:"target,omitempty"` // the post or conversation that it answers

	Draft  string `json:"draft,omitempty"` // the agent's text
	Final  string `json:"final,omitempty"` // the owner's, if it was edited
	Reason string `json:"reason,omitempty"`
	Left   bool   `json:"left,omitempty"` // the agent is not to answer Target again
}

// Decisions returns, newest first, up to limit of the latest rejections and edits of the
// account's drafts. A since that is not zero leaves out those before it.
func (l *Ledger) Decisions(ctx context.Context, account syntax.DID, since time.Time, limit int) (all []Decision, err error) {
	err = l.store().View(ctx, func(tx *ledger.Tx) error {
		for rejection, err := range tx.Rejections(account, since) {
			if err != nil || len(all) >= limit {
				return err
			}
			b, err := tx.Batch(rejection.Batch)
			if err != nil {
				return err
			}
			for _, i := range slices.Backward(b.All()) {
				if !slices.Contains(rejection.Items, i) || !isOwnersWordOnAgentsDraft(b, i) {
					continue
				}
				d, err := decisionOn(tx, b, i)
				if err != nil {
					return err
				}
				// The rest of a thread moves with an edit, unchanged.
				if isUnchanged := d.Status == StatusEdited && d.Final == d.Draft; isUnchanged || len(all) >= limit {
					continue
				}
				first, n, err := firstDraftOf(tx, b, i)
				if err != nil {
					return err
				}
				if first != nil && isOwnersWordOnAgentsDraft(first, n) {
					d.Draft = first.Items[n].Read(account).Text
					all = append(all, d)
				}
			}
		}
		return nil
	})
	return all, err
}

func isOwnersWordOnAgentsDraft(b *ledger.Batch, i int) bool {
	return !b.Undo && b.By == "" && !b.IsGate(i) && !b.Items[i].Erased && b.Items[i].Decision.By != ledger.ByAgent
}

// firstDraftOf returns item i as it was before any edit, or nil if that is archived.
func firstDraftOf(tx *ledger.Tx, b *ledger.Batch, i int) (_ *ledger.Batch, item int, _ error) {
	if b.Replaces == "" || i >= len(b.Replaced) { // What was attached to an edit replaces nothing.
		return b, i, nil
	}
	earlier, err := tx.FindBatch(b.Replaces)
	if earlier == nil || !b.After(earlier) || b.Replaced[i] >= len(earlier.Items) {
		return nil, 0, err
	}
	return firstDraftOf(tx, earlier, b.Replaced[i])
}

// decisionOn returns the decision on a rejected item.
func decisionOn(tx *ledger.Tx, b *ledger.Batch, i int) (Decision, error) {
	w, made := b.Items[i].Read(b.Account), b.Items[i].Decision
	d := Decision{At: made.At, Status: StatusRejected, Batch: b.ID, Item: i, Kind: w.Kind, Target: b.Target(i), Draft: w.Text, Reason: made.Reason}
	edit, n, err := tx.EditOf(b, i)
	if err != nil {
		return d, err
	}
	if edit != nil {
		d.Status, d.Final, d.Reason = StatusEdited, edit.Items[n].Read(b.Account).Text, made.EditReason()
		return d, nil
	}
	leave, err := tx.LatestLeave(b.Account, d.Target)
	d.Left = leave != nil && !leave.At.Before(made.At)
	return d, err
}
