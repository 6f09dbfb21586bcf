package page

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// An approval is answered once its items have gone out, so that the next screen
// has the link to the post. It waits no longer than sendWait for that.
const (
	sendWait  = 3 * time.Second
	sendCheck = 25 * time.Millisecond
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

// An action does what the owner asked about one batch. Its notice may be "".
type action func(ctx context.Context, c choice) (notice string, err error)

// detached lets a form finish its work when a second tap, or a phone that goes to
// sleep, abandons the request.
func detached(r *http.Request) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(r.Context()), time.Minute)
}

// decide answers a form that picks drafts with the screen that it came from. A setback
// in one batch does not hold up the others.
func (p *page) decide(w http.ResponseWriter, r *http.Request, verb string, act action) error {
	ctx, cancel := detached(r)
	defer cancel()
	p.deciding.Lock()
	choices, notice, err := p.actOnEach(ctx, r, verb, act)
	p.deciding.Unlock()
	if err != nil {
		return err
	}
	var batches []string
	for _, c := range choices {
		batches = append(batches, c.Batch)
	}
	p.awaitSender(r.Context(), batches)
	return p.returnTo(w, r, batches, choices[0].picks[0].index, notice)
}

func (p *page) actOnEach(ctx context.Context, r *http.Request, verb string, act action) (choices []choice, notice string, err error) {
	if choices, err = p.choices(ctx, r); err != nil {
		return nil, "", err
	}
	if len(choices) == 0 {
		return nil, "", errBadForm
	}
	var done, left int
	for _, c := range choices {
		notice, err = act(ctx, c)
		if s, ok := errors.AsType[setback](err); ok {
			notice, left = string(s), left+c.cards(c.indexes())
			continue
		}
		if err != nil {
			return nil, "", err
		}
		done += c.cards(c.indexes())
	}
	switch {
	case len(choices) > 1 && left > 0:
		notice = fmt.Sprintf("%s %s. Nothing was done about %d that had changed.", verb, plain.Count(done, "draft"), left)
	case len(choices) > 1:
		notice = fmt.Sprintf("%s %s.", verb, plain.Count(done, "draft"))
	}
	return choices, notice, nil
}

// returnTo leads back to a form's screen, at an item of the first of batches. Those
// stay on the screen. The script keeps both its batches and its place by itself.
func (p *page) returnTo(w http.ResponseWriter, r *http.Request, batches []string, item int, notice string) error {
	to := back(r)
	if !fromScript(r) {
		query := to.Query()
		keep := append(splitIDs(query.Get("keep")), batches...)
		query.Set("keep", strings.Join(keep[max(0, len(keep)-listSize):], ","))
		to.RawQuery, to.Fragment = query.Encode(), fmt.Sprintf("d-%s-%d", batches[0], item)
	}
	return p.tell(w, r, to, news{Notice: notice})
}

// awaitSender returns once the sender has nothing of batches left to try.
func (p *page) awaitSender(ctx context.Context, batches []string) {
	for _, a := range p.Accounts {
		a.Wake()
	}
	ctx, cancel := context.WithTimeout(ctx, sendWait)
	defer cancel()
	for _, id := range batches {
		for p.beingSent(ctx, id) {
			time.Sleep(sendCheck)
		}
	}
}

// beingSent is false after an error, since the next screen says what is wrong with the ledger.
func (p *page) beingSent(ctx context.Context, id string) bool {
	r, err := p.Ledger.Receipt(ctx, id)
	if err != nil || ctx.Err() != nil {
		return false
	}
	pause, err := p.Ledger.PausedFor(ctx, r.Account)
	return err == nil && slices.ContainsFunc(itemsWhere(r, isDue), func(it ledgerfile.ReceiptItem) bool {
		return it.Attempt.InFlight || it.State == ledgerfile.Ready && p.nextStep(r, it, pause != nil, "") == ""
	})
}

func (p *page) approve(w http.ResponseWriter, r *http.Request) error {
	return p.decide(w, r, "Approved", func(ctx context.Context, c choice) (string, error) {
		if err := p.checkSeen(ctx, c); err != nil {
			return "", err
		}
		return "", p.Ledger.Approve(ctx, c.Batch, p.by, c.indexes()...)
	})
}

// checkSeen fails unless c's drafts, and the conversations that they answer, are as the owner saw them.
func (p *page) checkSeen(ctx context.Context, c choice) error {
	if !c.isCurrent() {
		return errStale
	}
	for _, picked := range c.picks {
		it := c.Items[picked.index]
		if it.Kind == batchctx.KindMessage && p.accountOf(c.Account).lookups.hasNewMessage(ctx, c.Receipt, it, picked.message) {
			return errNewMessage
		}
	}
	return nil
}

// reject also lists the person that the draft answers, if one of those buttons was used.
func (p *page) reject(w http.ResponseWriter, r *http.Request) error {
	key, who, _ := strings.Cut(r.PostFormValue("mark"), " ")
	list, marks := lists[key]
	did, err := syntax.ParseDID(who)
	if marks && err != nil {
		return errBadForm
	}
	reason := cmp.Or(strings.TrimSpace(r.PostFormValue("reason")), list.reason)
	if reason == "" {
		return errNoReason
	}
	return p.decide(w, r, "Rejected", func(ctx context.Context, c choice) (notice string, err error) {
		if !c.isCurrent() {
			return "", errStale
		}
		reject := p.Ledger.Reject
		if toLeave(r, c) != nil {
			if err := p.checkSeen(ctx, c); err != nil {
				return "", err
			}
			reject = p.Ledger.RejectAndLeave
		}
		if marks {
			if notice, err = p.putOn(ctx, list, did, reason); err != nil {
				return "", err
			}
		}
		return cmp.Or(notice, alsoStopped(c)), reject(ctx, c.Batch, p.by, reason, c.indexes()...)
	})
}

func alsoStopped(c choice) string {
	switch parts := c.dependents(); len(parts) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("Part %d of the thread is stopped too.", parts[0])
	default:
		return fmt.Sprintf("Parts %s of the thread are stopped too.", plain.List(parts))
	}
}

func (p *page) stop(w http.ResponseWriter, r *http.Request) error {
	return p.decide(w, r, "Stopped", func(ctx context.Context, c choice) (string, error) {
		notice, err := p.stopChoice(ctx, c)
		if err != nil {
			return "", err
		}
		targets := toLeave(r, c)
		if targets != nil && errors.Is(p.checkSeen(ctx, c), errNewMessage) {
			return "It is stopped. A new message has come, which the agent may answer.", nil
		}
		for _, target := range targets {
			err = errors.Join(err, p.Ledger.Leave(ctx, c.Account, target, p.by, "the owner stopped its answer"))
		}
		return notice, err
	})
}

// stopChoice does not ask that the items be as they were seen, since each try changes them.
func (p *page) stopChoice(ctx context.Context, c choice) (notice string, err error) {
	stopped, err := p.Ledger.Stop(ctx, c.Batch, p.by, "stopped before it went out", c.indexes()...)
	if err != nil {
		return "", err
	}
	if len(stopped) > 0 {
		return alsoStopped(c), nil
	}
	if slices.ContainsFunc(c.indexes(), func(i int) bool { return c.Items[i].State == ledgerfile.Rejected }) {
		return "", errStale
	}
	return "", errTooLate
}

// resolve takes the owner's word on an unknown item. "dropped" is "failed" for an
// item that is not to be tried again.
func (p *page) resolve(w http.ResponseWriter, r *http.Request) error {
	as := r.PostFormValue("as")
	state, ok := map[string]ledgerfile.State{"sent": ledgerfile.Sent, "failed": ledgerfile.Failed, "dropped": ledgerfile.Failed}[as]
	if !ok {
		return errBadForm
	}
	reason := cmp.Or(strings.TrimSpace(r.PostFormValue("reason")), "the owner looked")
	return p.decide(w, r, "Resolved", func(ctx context.Context, c choice) (string, error) {
		if !c.isCurrent() {
			return "", errStale
		}
		if as == "dropped" {
			// The sender would take up a failed item at once, so the stop comes first.
			if _, err := p.Ledger.Stop(ctx, c.Batch, p.by, "it did not arrive, and is not to be sent again", c.sameRequest()...); err != nil {
				return "", err
			}
		}
		return "", p.Ledger.Resolve(ctx, c.Batch, p.by, reason, state, c.indexes()...)
	})
}

// sameRequest returns the items that left together with c's first, and so share its outcome.
func (c choice) sameRequest() (items []int) {
	picked := c.Items[c.picks[0].index]
	for _, it := range c.Items {
		if it.Index == picked.Index || it.Attempt.ID != "" && it.Attempt.ID == picked.Attempt.ID {
			items = append(items, it.Index)
		}
	}
	return items
}
