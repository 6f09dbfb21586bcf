package page

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// deleted is how the page shows a sent item whose record is gone. Its receipt still says sent.
const deleted ledgerfile.State = "deleted"

// A standing tells the owner where an item is, and what will happen to it next.
type standing struct {
	State ledgerfile.State // chooses its colour
	Label string
	Note  string
	// Resolvable is set if only the owner can find out whether it was sent.
	Resolvable bool
}

func (p *page) standingOf(r ledgerfile.Receipt, it ledgerfile.ReceiptItem, paused bool) standing {
	s := standing{State: it.State, Label: label(it.State)}
	switch {
	case it.State == ledgerfile.AwaitingApproval:
		s.Label = "Waiting"
	case it.State == ledgerfile.Unknown:
		return p.standingOfUnknown(r, it, paused)
	case it.State == ledgerfile.Scheduled:
		s.Note = p.whoSends(r, it)
		if paused {
			s.Note = "A pause holds it too."
		}
	case it.State == ledgerfile.Ready:
		s.Label, s.Note = "Not sent yet", p.nextStep(r, it, paused, "It is about to go out.")
	case it.Draft.Outgoing:
		s.Note = strings.TrimSpace(wordFailure(it) + " " + p.nextStep(r, it, paused, p.nextTry(it)))
		if it.Draft.GoesUnasked {
			s.State, s.Label = ledgerfile.Ready, "Trying again"
		}
	case it.ReplacedBy != "":
		s.Label = "Edited"
	case it.State == ledgerfile.Rejected && it.DecidedBy != "" && !it.Draft.Approved:
		s.Note = p.wordRejection(it)
	case it.Draft.Follows > 0 && it.State != ledgerfile.Sent && r.Items[it.Draft.Follows-1].State == it.State:
		part, _ := partOf(r, it.Draft.Follows-1)
		s.Note = fmt.Sprintf("It follows part %d, which is %s, so it is stopped too.", part, it.State)
	case it.State == ledgerfile.Expired:
		s.Note = strings.TrimSpace(wordFailure(it) + " It was not sent in time, and is not being tried.")
	case it.State == ledgerfile.Refused && !slices.ContainsFunc(it.Draft.Refusals, names(it)):
		s.Note = "Another draft of its batch was refused, and that stops them all."
	}
	return s
}

func names(it ledgerfile.ReceiptItem) func(batchctx.Violation) bool {
	return func(v batchctx.Violation) bool { return len(v.Items) == 0 || slices.Contains(v.Items, it.Index) }
}

func (p *page) standingOfUnknown(r ledgerfile.Receipt, it ledgerfile.ReceiptItem, paused bool) standing {
	if it.Attempt.InFlight && !p.needsResolving(it) {
		return standing{State: ledgerfile.Ready, Label: "Sending", Note: "The server has yet to answer."}
	}
	next := "It is not tried again."
	if it.Draft.Outgoing {
		next = p.nextStep(r, it, paused, "If it is not found, it may be tried again.")
	}
	return standing{State: it.State, Label: label(it.State), Note: "The server gave no clear answer, so it may have been sent. " + next, Resolvable: true}
}

// nextStep says what an outgoing item is waiting for, or returns otherwise if
// nothing keeps the sender from it.
func (p *page) nextStep(r ledgerfile.Receipt, it ledgerfile.ReceiptItem, paused bool, otherwise string) string {
	now := p.Ledger.Now()
	switch sender := p.whoSends(r, it); {
	case sender != "":
		return sender
	case paused:
		return "It goes out when you end the pause."
	case p.accountOf(r.Account).Login.Health() != nil:
		return "It goes out when the login works again."
	case it.Draft.Follows > 0 && r.Items[it.Draft.Follows-1].State != ledgerfile.Sent:
		part, _ := partOf(r, it.Draft.Follows-1)
		return fmt.Sprintf("It goes out after part %d does.", part)
	case now.Before(r.HeldUntil):
		return "It goes out " + within(r.HeldUntil, now) + ", when Bluesky's limit on writes has room."
	}
	return otherwise
}

// whoSends says that an outgoing item is left to its agent, or returns "".
func (p *page) whoSends(r ledgerfile.Receipt, it ledgerfile.ReceiptItem) string {
	switch lacks := agentsOwnGuards(r); {
	case !it.Draft.GoesUnasked:
		return "Its agent may still send it, until it expires " + within(it.Draft.Expires, p.Ledger.Now()) + "."
	case len(lacks) > 0:
		return fmt.Sprintf("Its agent must send it, since only the agent has %s.", plain.List(lacks))
	case !p.serves(r.Account):
		return "It is another account's, so its own agent must send it."
	}
	return ""
}

// nextTry is for an approved item that failed, or that a guard refuses for a time.
func (p *page) nextTry(it ledgerfile.ReceiptItem) string {
	if it.State == ledgerfile.Refused {
		return "It will be tried again once it would pass."
	}
	return "It will be tried again until it expires " + within(it.Draft.Expires, p.Ledger.Now()) + "."
}

// agentsOwnGuards names the guards in force on a batch that are Go code in its agent.
func agentsOwnGuards(r ledgerfile.Receipt) (names []string) {
	recorded, lacks, err := policy.Restore(jsontext.Value(r.Policy), nil)
	if err != nil {
		return []string{"its policy"}
	}
	for _, name := range recorded.Refusing(lacks) {
		names = append(names, fmt.Sprintf("the guard %.80q", name))
	}
	return names
}

func (p *page) wordRejection(it ledgerfile.ReceiptItem) string {
	reason := preview.Clip(strings.TrimPrefix(it.Reason, "by "+it.DecidedBy+": "))
	if it.DecidedBy == passwordHolder && p.by == passwordHolder {
		return "Your reason: " + reason
	}
	return fmt.Sprintf("By %s: %s", preview.Clip(it.DecidedBy), reason)
}
