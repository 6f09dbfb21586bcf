package notify

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	// Refusals pile up when this many batches are refused within pileWindow. The
	// owner hears of it once in that window at most.
	pileSize   = 5
	pileWindow = time.Hour
	// heldShare is the part of a draft's delay for which its news may be held back: a quarter.
	heldShare = 4
)

// told is what one destination has heard. It does not grow with the ledger.
type told struct {
	Standing map[string]bool `json:"standing"` // a key for each thing that still needs the owner
	Refusals time.Time       `json:"refusals,omitzero"`
	Outside  int64           `json:"outside,omitzero"` // the ID of the last write that raised an alarm
}

// news is what a destination has yet to hear.
//
// Its lines are made of counts, kinds, times and guards' names. They quote no draft and no
// reason, since they go through someone else's servers, and since a service may read markup.
type news struct {
	Config
	lines         []string
	isPressing    bool // it cannot be held back any longer
	before, after told
}

func (c Config) readNews(ctx context.Context, before told) (*news, error) {
	n := &news{Config: c, before: before, after: before}
	n.after.Standing = map[string]bool{}
	n.faults()
	return n, errors.Join(n.outside(ctx), n.waiting(ctx), n.questions(ctx), n.delayed(ctx), n.unknown(ctx), n.refusals(ctx))
}

// isNew notes that something needs the owner, and reports whether they have yet to hear of it.
func (n *news) isNew(key string) bool {
	n.after.Standing[key] = true
	return !n.before.Standing[key]
}

// say adds a sentence with a link to a screen or, if there is no page, with a command.
func (n *news) say(sentence, screen, command string) {
	if n.PageURL == "" {
		n.lines = append(n.lines, sentence+" Run: bskyguard "+command)
		return
	}
	path, query, _ := strings.Cut(screen, "?")
	if n.Only != "" {
		query = strings.TrimPrefix(query+"&account="+url.QueryEscape(n.Only.String()), "&")
	}
	n.lines = append(n.lines, sentence+" "+n.PageURL+(&url.URL{Path: path, RawQuery: query}).String())
}

// drafts counts the items of batches that pass test, and returns those that are new under a topic.
func (n *news) drafts(topic string, batches []ledgerfile.Receipt, test func(ledgerfile.ReceiptItem) bool) (fresh []preview.Draft, total int) {
	for _, r := range batches {
		if n.Only != "" && n.Only != r.Account {
			continue
		}
		for _, it := range preview.Items(r, test) {
			if n.isNew(fmt.Sprintf("%s %s %d", topic, r.Batch, it.Index)) {
				fresh = append(fresh, preview.Draft{ReceiptItem: it, Batch: r.Batch, Sealed: r.Sealed})
			}
			total++
		}
	}
	return fresh, total
}

func (n *news) faults() {
	// A server that cannot be reached is tried again within a minute, and needs no owner.
	failure, failed := errors.AsType[*session.Failure](n.Health())
	if failed && (failure.TurnedDown || n.before.Standing["login"]) && n.isNew("login") {
		n.lines = append(n.lines, strings.TrimSpace("The login died, and nothing can be sent. Give bskyguard a new app password. "+n.PageURL))
	}
	if n.Policy != nil && n.Policy.Fault() != nil && n.isNew("policy") {
		n.lines = append(n.lines, strings.TrimSpace("The policy file has a mistake, so the previous policy still applies. The log names the line. "+n.PageURL))
	}
}

func (n *news) outside(ctx context.Context) error {
	alarms, last, err := n.Ledger.Alarms(ctx, n.Only, n.before.Outside)
	n.after.Outside = last
	if len(alarms) == 0 {
		return err
	}
	var parts []string
	for _, alarm := range slices.Sorted(maps.Keys(alarms)) {
		parts = append(parts, plain.Count(alarms[alarm], "write")+" "+alarm.Describe())
	}
	sentence := "Something went round the guard: " + plain.List(parts) + ". If that was not you, revoke the bot's old app password."
	if alarms[ledgerfile.AlarmRestored] > 0 {
		sentence += " The ledger may be an old snapshot, so its approved drafts need a new approval."
	}
	n.say(sentence, "/history?state=outside", "audit")
	return err
}

func (n *news) waiting(ctx context.Context) error {
	pending, err := n.Ledger.Pending(ctx)
	fresh, total := n.drafts("waiting", pending, func(it ledgerfile.ReceiptItem) bool { return it.State == ledgerfile.AwaitingApproval })
	if fresh == nil {
		return err
	}
	sentence := fmt.Sprintf("%d new drafts wait for your approval", len(fresh))
	if len(fresh) == 1 {
		sentence = fmt.Sprintf("A draft %s waits for your approval", fresh[0].Kind)
	}
	if total > len(fresh) {
		sentence += fmt.Sprintf(" (%d in all)", total)
	}
	n.say(sentence+".", "/", "review")
	return err
}

func (n *news) questions(ctx context.Context) error {
	all, err := n.Ledger.Unanswered(ctx)
	all = slices.DeleteFunc(all, func(u ledgerfile.Unanswered) bool { return n.Only != "" && n.Only != u.Account })
	anyNew := false
	for _, u := range all {
		// Erase does not reach a note, so the key must not name the person.
		key := fmt.Sprintf("question %.8x", sha256.Sum256(fmt.Appendln(nil, u.Account, u.Target, u.At.UnixNano())))
		anyNew = n.isNew(key) || anyNew
	}
	if anyNew {
		n.say(fmt.Sprintf("The agent needs a person to answer %s.", plain.Count(len(all), "question")), "/", "pending")
	}
	return err
}

// delayed gives the time by which to object to the first of the drafts that a house rule delays.
func (n *news) delayed(ctx context.Context) error {
	scheduled, err := n.Ledger.Scheduled(ctx)
	delays := func(r batchctx.Ruling) bool { return r.Then == batchctx.ThenDelay }
	fresh, _ := n.drafts("delayed", scheduled, func(it ledgerfile.ReceiptItem) bool {
		return it.State == ledgerfile.Scheduled && !it.Draft.Approved && slices.ContainsFunc(it.Draft.Findings, delays)
	})
	if fresh == nil {
		return err
	}
	now := n.Ledger.Now()
	n.isPressing = slices.ContainsFunc(fresh, func(d preview.Draft) bool { return now.Sub(d.Sealed) >= d.SendAt.Sub(d.Sealed)/heldShare })

	first := slices.MinFunc(fresh, func(a, b preview.Draft) int { return a.SendAt.Compare(b.SendAt) })
	zone := time.UTC
	if n.Policy != nil {
		zone = cmp.Or(n.Policy.Current().Timezone, zone)
	}
	left := first.SendAt.Sub(now).Truncate(time.Second)
	if left > time.Minute {
		left = left.Round(time.Minute)
	}
	deadline := fmt.Sprintf("%s (in %s)", first.SendAt.In(zone).Format("Mon 15:04 MST"), plain.Duration(left))
	sentence := fmt.Sprintf("A draft %s goes out unless you object by %s.", first.Kind, deadline)
	if len(fresh) > 1 {
		sentence = fmt.Sprintf("%d drafts go out unless you object, the first by %s.", len(fresh), deadline)
	}
	n.say(sentence, "/scheduled", "status "+first.Batch)
	return err
}

func (n *news) unknown(ctx context.Context) error {
	unsettled, err := n.Ledger.Unsettled(ctx)
	fresh, total := n.drafts("unknown", unsettled, func(it ledgerfile.ReceiptItem) bool { return preview.NeedsResolving(it, n.Ledger.Now()) })
	if fresh != nil {
		n.say(fmt.Sprintf("The outcome of %s is still unknown.", plain.Count(total, "write")), "/history?state=unknown", "settle")
	}
	return err
}

// refusals names the guards that made the latest, if they pile up.
func (n *news) refusals(ctx context.Context) error {
	since := n.Ledger.Now().Add(-pileWindow)
	if n.before.Refusals.After(since) {
		return nil
	}
	batches, guards := 0, map[string]bool{}
	for r, err := range n.Ledger.Newest(ctx, ledgerfile.Filter{Account: n.Only, State: ledgerfile.Refused, Since: since}) {
		if err != nil {
			return err
		}
		for _, it := range r.Items {
			for _, v := range it.Draft.Refusals {
				guards[v.Guard] = true
			}
		}
		if batches++; batches == pileSize {
			n.after.Refusals = n.Ledger.Now()
			names := plain.Line(plain.List(slices.Sorted(maps.Keys(guards))))
			n.say(fmt.Sprintf("Refusals are piling up: %d or more within an hour, by %s.", pileSize, names), "/history?state=refused", "log")
			break
		}
	}
	return nil
}
