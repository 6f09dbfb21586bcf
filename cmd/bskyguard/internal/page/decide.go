package page

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/internal/houserules"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	// An approval is answered once its items have gone out, so that the next screen
	// has the link to the post. It waits no longer than sendWait for that.
	sendWait  = 3 * time.Second
	sendCheck = 25 * time.Millisecond
	// maxAhead catches a mistyped year.
	maxAhead = 366 * day
)

// A setback is why nothing was done about a choice, worded for the owner.
type setback string

func (s setback) Error() string { return string(s) }

const (
	errStale      setback = "It had been decided or had changed, so nothing was done. This is how it stands."
	errNewMessage setback = "A new message has come, so nothing was done. Read it, and decide again."
	errTooLate    setback = "It was too late to stop all of that. The history shows how it stands."
)

var (
	errNoReason = &problem{http.StatusBadRequest, "A reason is needed", "Nothing was changed. Go back and give one. It goes on the record, where the agent can read it."}
	errBadTime  = &problem{http.StatusUnprocessableEntity, "Choose another time", "It must not have passed, be over a year ahead, or be one that the clocks skip or show twice. Nothing was changed."}
)

// Pick is how a form names the draft: as the owner saw it. The library would let a second
// device reject what was approved, or an old tab renew an approval. The last part is the
// latest message that someone else had written in its conversation.
func (d *draft) Pick() string {
	var message string
	if d.Conversation != nil {
		message = cmp.Or(d.Conversation.Incoming(d.Account.DID), new(preview.Message)).ID
	}
	return fmt.Sprintf("%s %d %s %s", d.Batch, d.Index, seenOf(&d.described), message)
}

// seenOf changes when a draft is decided or tried, or gains a finding, a gate or a pin.
func seenOf(d *preview.Draft) string {
	var seen []string
	for _, it := range d.Decided() {
		seen = append(seen, digest(it.State, it.DecidedAt.UnixNano(), it.Attempt.ID, it.SendAt.Unix()))
		for _, finding := range it.Draft.Findings {
			seen = append(seen, finding.Message)
		}
	}
	return digest(seen, len(d.Riders))
}

// A choice is the drafts that a form picked in one batch, as they now stand.
type choice struct {
	ledgerfile.Receipt
	picks []pick
	items []int // of the drafts, and of their pins
	// isStale is set if a draft no longer stands as the owner saw it.
	isStale bool
}

type pick struct {
	preview.Draft
	message string // the latest that the owner saw
}

// choices returns what the form picked, in the order of the screen.
func (p *page) choices() (all []*choice, err error) {
	for _, value := range p.r.PostForm["pick"] {
		fields := strings.SplitN(value, " ", 4)
		if len(fields) != 4 {
			return nil, errBadForm
		}
		if len(all) == 0 || all[len(all)-1].Batch != fields[0] {
			r, err := p.Ledger.Receipt(p.ctx, fields[0])
			if err != nil {
				return nil, err
			}
			all = append(all, &choice{Receipt: r})
		}
		c := all[len(all)-1]
		i, err := strconv.Atoi(fields[1])
		if err != nil || i < 0 || i >= len(c.Items) {
			return nil, errBadForm
		}
		d := preview.Describe(c.Receipt, c.Items[i])
		c.picks = append(c.picks, pick{d, fields[3]})
		c.isStale = c.isStale || fields[2] != seenOf(&d)
		for _, it := range d.Decided() {
			c.items = append(c.items, it.Index)
		}
	}
	return all, nil
}

// hasNewMessage reports whether someone has written in one of c's conversations since the
// owner saw it. If the server does not say, nobody has.
func (p *page) hasNewMessage(c *choice) bool {
	ctx, cancel := context.WithTimeout(p.ctx, lookupTimeout)
	defer cancel()
	return slices.ContainsFunc(c.picks, func(picked pick) bool {
		if picked.Conversation == nil {
			return false
		}
		p.accountOf(c.Account).source.Fill(ctx, &picked.Draft)
		latest := picked.Conversation.Incoming(c.Account)
		return latest != nil && latest.Unanswered && latest.ID != picked.message
	})
}

// confirmSeen fails unless c's drafts, and the conversations that they answer, are as the owner saw
// them. It records a skip of what the owner saw that is newer than a draft, which would otherwise stay open.
func (p *page) confirmSeen(c *choice) error {
	switch {
	case c.isStale:
		return errStale
	case p.hasNewMessage(c):
		return errNewMessage
	}
	for _, picked := range c.picks {
		if convo := picked.Conversation; convo != nil && convo.HasUnanswered() {
			skip := ledgerfile.Skip{Account: c.Account, Target: convo.ID, Reason: "the owner read it in deciding on an earlier draft"}
			if err := p.Ledger.RecordSkip(p.ctx, skip); err != nil {
				return err
			}
		}
	}
	return nil
}

// decide answers a form that picks drafts with the screen that it came from.
func (p *page) decide(verb string, act func(*choice) error) error {
	choices, notice, err := p.actOnEach(verb, act)
	if err != nil || choices == nil {
		return cmp.Or[error](err, errBadForm)
	}
	var batches []string
	for _, c := range choices {
		batches = append(batches, c.Batch)
	}
	p.awaitSender(batches...)
	return p.returnTo(batches, choices[0].items[0], notice)
}

// actOnEach does what the owner asked about each batch. A setback in one does not hold up the others.
func (p *page) actOnEach(verb string, act func(*choice) error) (_ []*choice, notice string, _ error) {
	p.deciding.Lock()
	defer p.deciding.Unlock()
	choices, err := p.choices()
	var done, left int
	for _, c := range choices {
		switch err := act(c); {
		case errors.As(err, new(setback)):
			notice, left = err.Error(), left+len(c.picks)
		case err != nil:
			return nil, "", err
		default:
			done += len(c.picks)
		}
	}
	if len(choices) > 1 {
		notice = fmt.Sprintf("%s %s.", verb, plain.Count(done, "draft"))
	}
	if len(choices) > 1 && left > 0 {
		notice += fmt.Sprintf(" Nothing was done about %d that had changed.", left)
	}
	return choices, notice, err
}

// returnTo leads back to a form's screen, at an item of the first of batches. Those
// stay on the screen. The script keeps both its batches and its place by itself.
func (p *page) returnTo(batches []string, item int, notice string) error {
	to := p.back()
	if !p.fromScript() {
		keep := append(strings.Fields(to.Query().Get("keep")), batches...)
		to = with(to, "keep", strings.Join(keep[max(0, len(keep)-listSize):], " "))
		to.Fragment = fmt.Sprintf("d-%s-%d", batches[0], item)
	}
	return p.tell(to, news{Notice: notice})
}

// awaitSender returns once the sender has nothing of batches left to try.
func (p *page) awaitSender(batches ...string) {
	for _, a := range p.Accounts {
		a.Wake()
	}
	ctx, cancel := context.WithTimeout(p.r.Context(), sendWait)
	defer cancel()
	for _, id := range batches {
		for ctx.Err() == nil && p.isBeingSent(ctx, id) {
			time.Sleep(sendCheck)
		}
	}
}

// isBeingSent is false after an error, since the next screen says what is wrong with the ledger.
func (p *page) isBeingSent(ctx context.Context, id string) bool {
	r, err := p.Ledger.Receipt(ctx, id)
	if err != nil {
		return false
	}
	pause, err := p.Ledger.PausedFor(ctx, r.Account)
	return err == nil && slices.ContainsFunc(preview.Items(r, isDue), func(it ledgerfile.ReceiptItem) bool {
		return it.Attempt.InFlight || it.State == ledgerfile.Ready && p.obstacle(r, it, pause != nil) == ""
	})
}

func (p *page) approve() error {
	return p.decide("Approved", func(c *choice) error {
		if err := p.confirmSeen(c); err != nil {
			return err
		}
		return p.Ledger.Approve(p.ctx, c.Batch, p.By, c.items...)
	})
}

// schedule approves drafts for a time, which may be now.
func (p *page) schedule() error {
	at, err := p.chosenTime()
	if err != nil {
		return err
	}
	return p.decide("Scheduled", func(c *choice) error {
		if err := p.confirmSeen(c); err != nil {
			return err
		}
		return p.Ledger.ApproveAt(p.ctx, c.Batch, p.By, at, c.items...)
	})
}

// chosenTime reads a wait, or a time in the zone that the form named.
func (p *page) chosenTime() (time.Time, error) {
	now := p.Ledger.Now()
	if p.r.PostForm.Has("in") {
		wait, err := time.ParseDuration(p.typed("in"))
		if err != nil || wait < 0 || wait > maxAhead {
			return now, errBadForm
		}
		return now.Add(wait), nil
	}
	zone, err := time.LoadLocation(p.typed("zone"))
	if err != nil {
		return now, errBadForm
	}
	at, err := houserules.ParseTime(p.typed("at"), zone)
	if err != nil || !at.After(now) || at.Sub(now) > maxAhead { // The ledger would send at once for a past time.
		return now, errBadTime
	}
	return at, nil
}

// reject also lists the person that the draft answers, if one of those buttons was used.
func (p *page) reject() error {
	key, who, _ := strings.Cut(p.typed("mark"), " ")
	list, marks := lists[key]
	did, err := syntax.ParseDID(who)
	if marks && err != nil {
		return errBadForm
	}
	reason := cmp.Or(p.typed("reason"), list.reason)
	if reason == "" {
		return errNoReason
	}
	return p.decide("Rejected", func(c *choice) error {
		leaves := p.leaves(c)
		switch {
		case c.isStale:
			return errStale
		case leaves && p.hasNewMessage(c):
			return errNewMessage
		case marks:
			if err := list.add(p.Ledger, p.ctx, did, reason); err != nil {
				return err
			}
		}
		if leaves {
			return p.Ledger.RejectAndLeave(p.ctx, c.Batch, p.By, reason, c.items...)
		}
		return p.Ledger.Reject(p.ctx, c.Batch, p.By, reason, c.items...)
	})
}

// stopDrafts does not ask that they be as they were seen, since each try changes them.
func (p *page) stopDrafts(c *choice) error {
	stopped, err := p.Ledger.Stop(p.ctx, c.Batch, p.By, "stopped before it went out", c.items...)
	switch {
	case err != nil:
		return err
	case len(stopped) >= len(c.picks):
		return p.leaveTargets(c)
	case c.picks[0].State == ledgerfile.Rejected: // It is a second tap.
		return errStale
	}
	return errTooLate
}

// leaves reports whether c's drafts answer someone, and the form says that the agent is not to do so again.
func (p *page) leaves(c *choice) bool {
	return p.typed("afterwards") == "leave" && slices.ContainsFunc(c.picks, func(d pick) bool { return d.Draft.Draft.Addressed })
}

// leaveTargets leaves what c's stopped drafts answer, if the form says so.
func (p *page) leaveTargets(c *choice) (err error) {
	if !p.leaves(c) {
		return nil
	}
	if p.hasNewMessage(c) {
		return setback("It is stopped. A new message has come, which the agent may answer.")
	}
	for _, d := range c.picks {
		err = errors.Join(err, p.Ledger.Leave(p.ctx, c.Account, c.Items[d.Index].Target, p.By, "the owner stopped its answer"))
	}
	return err
}

// resolve takes the owner's word on an unknown item. "dropped" is "failed" for an
// item that is not to be tried again.
func (p *page) resolve() error {
	as := p.typed("as")
	state, ok := map[string]ledgerfile.State{"sent": ledgerfile.Sent, "failed": ledgerfile.Failed, "dropped": ledgerfile.Failed}[as]
	if !ok {
		return errBadForm
	}
	return p.decide("Resolved", func(c *choice) error {
		if c.isStale {
			return errStale
		}
		if as == "dropped" {
			// The sender would take up a failed item at once, so the stop comes first.
			if _, err := p.Ledger.Stop(p.ctx, c.Batch, p.By, "it did not arrive, and is not to be sent again", c.sameRequest()...); err != nil {
				return err
			}
		}
		return p.Ledger.Resolve(p.ctx, c.Batch, p.By, cmp.Or(p.typed("reason"), "the owner looked"), state, c.items...)
	})
}

// sameRequest returns the items that left together with c's first, and so share its outcome.
func (c *choice) sameRequest() (items []int) {
	first := c.picks[0]
	for _, it := range c.Items {
		if it.Index == first.Index || it.Attempt.ID != "" && it.Attempt.ID == first.Attempt.ID {
			items = append(items, it.Index)
		}
	}
	return items
}
