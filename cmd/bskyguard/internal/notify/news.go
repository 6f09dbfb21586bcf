package notify

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// Refusals pile up when this many batches are refused within pileWindow. The
// owner hears of it once in that window at most.
const (
	pileSize   = 5
	pileWindow = time.Hour
)

// settleTime is how long an outcome may be unknown before it is the owner's
// concern. Every write is unknown while it is in flight, and the sender finds
// most of those whose answer was lost.
const settleTime = 20 * time.Second

// told is what one destination has heard. It holds only what still stands, so it
// does not grow with the ledger.
type told struct {
	Waiting    []string  `json:"waiting"` // batches
	Delayed    []string  `json:"delayed,omitempty"`
	Unknown    []string  `json:"unknown"`
	Unanswered []string  `json:"unanswered,omitempty"` // a hash of each account and target
	Refusals   time.Time `json:"refusals,omitzero"`
	Outside    int64     `json:"outside,omitzero"` // the ID of the last write that raised an alarm
	Login      bool      `json:"login,omitzero"`
	Policy     bool      `json:"policy,omitzero"` // its file cannot be used
}

func (t told) equal(u told) bool {
	return slices.Equal(t.Waiting, u.Waiting) && slices.Equal(t.Delayed, u.Delayed) && slices.Equal(t.Unknown, u.Unknown) &&
		slices.Equal(t.Unanswered, u.Unanswered) && t.Refusals.Equal(u.Refusals) && t.Outside == u.Outside && t.Login == u.Login && t.Policy == u.Policy
}

// news returns a message of what is not in before, or "", and what has been told
// once that is sent.
//
// A message is made of counts, kinds, times and guards' names. It quotes no draft and no
// reason, since it goes through someone else's servers, and since a service may
// read markup in it.
func (c Config) news(ctx context.Context, before told) (message string, after told, err error) {
	now := c.Ledger.Now()
	waiting, unknown, err := c.backlog(ctx, now)
	if err != nil {
		return "", before, err
	}
	delayed, err := c.delayed(ctx)
	if err != nil {
		return "", before, err
	}
	if after.Unanswered, err = c.unanswered(ctx); err != nil {
		return "", before, err
	}
	var lines []string
	say := func(sentence, path, command string) {
		if c.PageURL != "" {
			lines = append(lines, sentence+" "+c.link(path))
		} else {
			lines = append(lines, sentence+" Run: bskyguard "+command)
		}
	}

	after.Refusals = before.Refusals
	if failure, ok := errors.AsType[*session.Failure](c.Health()); ok {
		// A server that cannot be reached is tried again within a minute, and needs no owner.
		if after.Login = before.Login || failure.TurnedDown; after.Login && !before.Login {
			lines = append(lines, strings.TrimSpace("The login died, and nothing can be sent. Give bskyguard a new app password. "+c.PageURL))
		}
	}

	if after.Policy = c.Policy != nil && c.Policy.Fault() != nil; after.Policy && !before.Policy {
		lines = append(lines, strings.TrimSpace("The policy file has a mistake, so the previous policy still applies. The log names the line. "+c.PageURL))
	}

	var alarms map[ledgerfile.Alarm]int
	if alarms, after.Outside, err = c.Ledger.Alarms(ctx, c.Only, before.Outside); err != nil {
		return "", before, err
	}
	if len(alarms) > 0 {
		say(outsideSentence(alarms), "/history?state=outside", "audit")
	}

	var fresh []ledgerfile.Receipt
	if after.Waiting, fresh = untold(waiting, before.Waiting); fresh != nil {
		say(waitingSentence(fresh, count(waiting)), "/", "review")
	}
	if slices.ContainsFunc(after.Unanswered, func(id string) bool { return !slices.Contains(before.Unanswered, id) }) {
		say(fmt.Sprintf("The agent needs a person to answer %s.", plain.Count(len(after.Unanswered), "question")), "/", "pending")
	}
	if after.Delayed, fresh = untold(delayed, before.Delayed); fresh != nil {
		say(c.delayedSentence(fresh, now), "/scheduled", "status "+fresh[0].Batch)
	}
	if after.Unknown, fresh = untold(unknown, before.Unknown); fresh != nil {
		say(fmt.Sprintf("The outcome of %s is still unknown.", plain.Count(count(unknown), "write")), "/history?state=unknown", "settle")
	}
	if now.Sub(before.Refusals) >= pileWindow {
		guards, piled, err := c.pile(ctx)
		if err != nil {
			return "", before, err
		}
		if piled {
			after.Refusals = now
			say(fmt.Sprintf("Refusals are piling up: %d or more within an hour, by %s.", pileSize, plain.Line(plain.List(guards))), "/history?state=refused", "log")
		}
	}
	if lines == nil {
		return "", after, nil
	}
	return c.Account + ": " + strings.Join(lines, "\n"), after, nil
}

// link returns the address of a screen, narrowed as the news is.
func (c Config) link(path string) string {
	if c.Only == "" {
		return c.PageURL + path
	}
	separator := "?"
	if strings.Contains(path, "?") {
		separator = "&"
	}
	return c.PageURL + path + separator + "account=" + url.QueryEscape(c.Only.String())
}

// backlog returns the batches that need the owner, each with only the items that do.
func (c Config) backlog(ctx context.Context, now time.Time) (waiting, unknown []ledgerfile.Receipt, err error) {
	if waiting, err = c.Ledger.Pending(ctx); err != nil {
		return nil, nil, err
	}
	if unknown, err = c.Ledger.Unsettled(ctx); err != nil {
		return nil, nil, err
	}
	waits := func(it ledgerfile.ReceiptItem) bool {
		return it.State == ledgerfile.AwaitingApproval && !it.Draft.Gate
	}
	isOverdue := func(it ledgerfile.ReceiptItem) bool {
		return it.State == ledgerfile.Unknown && now.Sub(it.Attempt.At) >= settleTime
	}
	return c.narrow(waiting, waits), c.narrow(unknown, isOverdue), nil
}

// unanswered names each post and conversation that needs a person.
func (c Config) unanswered(ctx context.Context) (ids []string, _ error) {
	all, err := c.Ledger.Unanswered(ctx)
	for _, u := range all {
		if c.Only == "" || c.Only == u.Account {
			ids = append(ids, fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendln(nil, u.Account, u.Target, u.At.UnixNano()))))
		}
	}
	return ids, err
}

// narrow keeps the items that keep picks, and the batches that have one.
func (c Config) narrow(batches []ledgerfile.Receipt, keep func(ledgerfile.ReceiptItem) bool) (kept []ledgerfile.Receipt) {
	for _, r := range batches {
		r.Items = slices.DeleteFunc(r.Items, func(it ledgerfile.ReceiptItem) bool { return !keep(it) })
		if len(r.Items) > 0 && (c.Only == "" || c.Only == r.Account) {
			kept = append(kept, r)
		}
	}
	return kept
}

func count(batches []ledgerfile.Receipt) (items int) {
	for _, r := range batches {
		items += len(r.Items)
	}
	return items
}

// untold returns the IDs of all batches, and the batches whose IDs are not in known.
func untold(batches []ledgerfile.Receipt, known []string) (ids []string, fresh []ledgerfile.Receipt) {
	for _, r := range batches {
		ids = append(ids, r.Batch)
		if _, found := slices.BinarySearch(known, r.Batch); !found {
			fresh = append(fresh, r)
		}
	}
	slices.Sort(ids)
	return ids, fresh
}

func waitingSentence(fresh []ledgerfile.Receipt, total int) string {
	n := count(fresh)
	sentence := fmt.Sprintf("%d new drafts wait for your approval", n)
	if n == 1 {
		sentence = fmt.Sprintf("A draft %s waits for your approval", fresh[0].Items[0].Kind)
	}
	if total > n {
		sentence += fmt.Sprintf(" (%d in all)", total)
	}
	return sentence + "."
}

func outsideSentence(alarms map[ledgerfile.Alarm]int) string {
	var parts []string
	for _, alarm := range slices.Sorted(maps.Keys(alarms)) {
		parts = append(parts, plain.Count(alarms[alarm], "write")+" "+alarm.Describe())
	}
	sentence := "Something went round the guard: " + plain.List(parts) + ". If that was not you, revoke the bot's old app password."
	if alarms[ledgerfile.AlarmRestored] > 0 {
		sentence += " The ledger may be an old snapshot, so its approved drafts need a new approval."
	}
	return sentence
}

// pile reports whether refusals pile up, and which guards made the latest.
func (c Config) pile(ctx context.Context) (guards []string, piled bool, err error) {
	n := 0
	for r, err := range c.Ledger.Newest(ctx, ledgerfile.Filter{Account: c.Only, State: ledgerfile.Refused, Since: c.Ledger.Now().Add(-pileWindow)}) {
		if err != nil {
			return nil, false, err
		}
		for _, it := range r.Items {
			for _, v := range it.Draft.Refusals {
				guards = append(guards, v.Guard)
			}
		}
		if n++; n == pileSize {
			break
		}
	}
	slices.Sort(guards)
	return slices.Compact(guards), n == pileSize, nil
}
