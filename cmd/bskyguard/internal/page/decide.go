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
	errTooLate    setback = "It was too late to stop, so nothing was done. This is how it stands."
)

var errNoReason = &problem{http.StatusBadRequest, "A reason is needed", "Nothing was changed. Go back and give one. It goes on the record, where the agent can read it."}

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
}

type pick struct {
	preview.Draft
	seen, message string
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
		c.picks = append(c.picks, pick{d, fields[2], fields[3]})
		for _, it := range d.Decided() {
			c.items = append(c.items, it.Index)
		}
	}
	return all, nil
}

// isStale reports whether a draft no longer stands as the owner saw it.
func (c *choice) isStale() bool {
	return slices.ContainsFunc(c.picks, func(picked pick) bool { return picked.seen != seenOf(&picked.Draft) })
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

// checkSeen fails unless c's drafts, and the conversations that they answer, are as the owner saw them.
func (p *page) checkSeen(c *choice) error {
	switch {
	case c.isStale():
		return errStale
	case p.hasNewMessage(c):
		return errNewMessage
	}
	return nil
}

// decide answers a form that picks drafts with the screen that it came from.
func (p *page) decide(verb string, act func(*choice) (notice string, err error)) error {
	choices, notice, err := p.actOnEach(verb, act)
	if err != nil {
		return err
	}
	if len(choices) == 0 {
		return errBadForm
	}
	var batches []string
	for _, c := range choices {
		batches = append(batches, c.Batch)
	}
	p.awaitSender(batches...)
	return p.returnTo(batches, choices[0].items[0], notice)
}

// actOnEach does what the owner asked about each batch. A setback in one does not hold up the others.
func (p *page) actOnEach(verb string, act func(*choice) (string, error)) (choices []*choice, notice string, err error) {
	p.deciding.Lock()
	defer p.deciding.Unlock()
	if choices, err = p.choices(); err != nil {
		return nil, "", err
	}
	var done, left int
	for _, c := range choices {
		notice, err = act(c)
		switch {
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
	return choices, notice, nil
}

// returnTo leads back to a form's screen, at an item of the first of batches. Those
// stay on the screen. The script keeps both its batches and its place by itself.
func (p *page) returnTo(batches []string, item int, notice string) error {
	to := p.back()
	if !p.fromScript() {
		keep := append(splitIDs(to.Query().Get("keep")), batches...)
		to = with(to, "keep", strings.Join(keep[max(0, len(keep)-listSize):], ","))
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
	return p.decide("Approved", func(c *choice) (string, error) {
		if err := p.checkSeen(c); err != nil {
			return "", err
		}
		return "", p.Ledger.Approve(p.ctx, c.Batch, p.by, c.items...)
	})
}

// schedule approves drafts for a time, which may be now.
func (p *page) schedule() error {
	at, err := p.chosenTime()
	if err != nil {
		return err
	}
	return p.decide("Scheduled", func(c *choice) (string, error) {
		if err := p.checkSeen(c); err != nil {
			return "", err
		}
		return "", p.Ledger.ApproveAt(p.ctx, c.Batch, p.by, at, c.items...)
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
	var why string
	switch at, err := houserules.ParseTime(p.typed("at"), zone); {
	case err != nil:
		why = "It is not a time, or is one that the clocks skip or show twice."
	case !at.After(now): // The ledger would send it at once.
		why = "It has passed."
	case at.Sub(now) > maxAhead:
		why = "It is over a year ahead."
	default:
		return at, nil
	}
	return now, &problem{http.StatusUnprocessableEntity, "Choose another time", why + " Nothing was changed."}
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
	return p.decide("Rejected", func(c *choice) (notice string, err error) {
		if c.isStale() {
			return "", errStale
		}
		reject := p.Ledger.Reject
		if p.toLeave(c) != nil {
			if p.hasNewMessage(c) {
				return "", errNewMessage
			}
			reject = p.Ledger.RejectAndLeave
		}
		if marks {
			if notice, err = p.putOn(key, did, reason); err != nil {
				return "", err
			}
		}
		return cmp.Or(notice, c.alsoStopped()), reject(p.ctx, c.Batch, p.by, reason, c.items...)
	})
}

// toLeave returns what c's drafts answer, if the form says that the agent is not to answer it again.
func (p *page) toLeave(c *choice) (targets []string) {
	for _, i := range c.items {
		if c.Items[i].Draft.Addressed && p.typed("afterwards") == "leave" {
			targets = append(targets, c.Items[i].Target)
		}
	}
	return targets
}

// alsoStopped names the parts of a thread that fall with c's drafts and are not among them.
func (c *choice) alsoStopped() string {
	var parts []int
	for _, i := range c.items {
		for _, later := range dependents(c.Receipt, i) {
			if part, _ := partOf(c.Receipt, later); !slices.Contains(c.items, later) && !slices.Contains(parts, part) {
				parts = append(parts, part)
			}
		}
	}
	switch len(parts) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("Part %d of the thread is stopped too.", parts[0])
	}
	return fmt.Sprintf("Parts %s of the thread are stopped too.", plain.List(parts))
}

// stop does not ask that the drafts be as they were seen, since each try changes them.
func (p *page) stop() error {
	return p.decide("Stopped", func(c *choice) (string, error) {
		stopped, err := p.Ledger.Stop(p.ctx, c.Batch, p.by, "stopped before it went out", c.items...)
		targets := p.toLeave(c)
		switch {
		case err != nil:
			return "", err
		case len(stopped) == 0 && c.picks[0].State == ledgerfile.Rejected:
			return "", errStale
		case len(stopped) == 0:
			return "", errTooLate
		case targets != nil && p.hasNewMessage(c):
			return "It is stopped. A new message has come, which the agent may answer.", nil
		}
		for _, target := range targets {
			err = errors.Join(err, p.Ledger.Leave(p.ctx, c.Account, target, p.by, "the owner stopped its answer"))
		}
		return c.alsoStopped(), err
	})
}

// resolve takes the owner's word on an unknown item. "dropped" is "failed" for an
// item that is not to be tried again.
func (p *page) resolve() error {
	as := p.typed("as")
	state, ok := map[string]ledgerfile.State{"sent": ledgerfile.Sent, "failed": ledgerfile.Failed, "dropped": ledgerfile.Failed}[as]
	if !ok {
		return errBadForm
	}
	return p.decide("Resolved", func(c *choice) (string, error) {
		if c.isStale() {
			return "", errStale
		}
		if as == "dropped" {
			// The sender would take up a failed item at once, so the stop comes first.
			if _, err := p.Ledger.Stop(p.ctx, c.Batch, p.by, "it did not arrive, and is not to be sent again", c.sameRequest()...); err != nil {
				return "", err
			}
		}
		return "", p.Ledger.Resolve(p.ctx, c.Batch, p.by, cmp.Or(p.typed("reason"), "the owner looked"), state, c.items...)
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
