package page

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A pick is how a form names an item: as the owner saw it. The library would let a
// second device reject what was approved, or an old tab renew an approval.
type pick struct {
	batch   string
	index   int
	seen    string // see seenOf
	message string // the latest that someone else had written in its conversation
}

// pickSeparator lets one tick box stand for several items.
const pickSeparator = ";"

func seenOf(it ledgerfile.ReceiptItem) string {
	return fmt.Sprintf("%.6x", sha256.Sum256(fmt.Appendln(nil, it.State, it.DecidedAt.UnixNano(), it.Attempt.ID, it.SendAt.Unix(), len(it.Draft.Findings))))
}

func (p pick) String() string { return fmt.Sprintf("%s %d %s %s", p.batch, p.index, p.seen, p.message) }

func parsePick(s string) (pick, error) {
	fields := strings.SplitN(s, " ", 4)
	if len(fields) != 4 {
		return pick{}, errBadForm
	}
	index, err := strconv.Atoi(fields[1])
	if err != nil || index < 0 {
		return pick{}, errBadForm
	}
	return pick{fields[0], index, fields[2], fields[3]}, nil
}

// A choice is the picks of one batch, with the batch as it now stands.
type choice struct {
	ledgerfile.Receipt
	picks []pick
}

// choices returns what r's form picked, in the order of the screen.
func (p *page) choices(ctx context.Context, r *http.Request) (all []choice, err error) {
	var values []string
	for _, joined := range r.PostForm["pick"] {
		values = append(values, strings.Split(joined, pickSeparator)...)
	}
	for _, value := range values {
		picked, err := parsePick(value)
		if err != nil {
			return nil, err
		}
		n := slices.IndexFunc(all, func(c choice) bool { return c.Batch == picked.batch })
		if n < 0 {
			receipt, err := p.Ledger.Receipt(ctx, picked.batch)
			if err != nil {
				return nil, err
			}
			all, n = append(all, choice{Receipt: receipt}), len(all)
		}
		if picked.index >= len(all[n].Items) {
			return nil, errBadForm
		}
		all[n].picks = append(all[n].picks, picked)
	}
	return all, nil
}

func (c choice) indexes() (items []int) {
	for _, picked := range c.picks {
		items = append(items, picked.index)
	}
	return items
}

// cards returns how many drafts the owner sees in some items of c.
func (c choice) cards(items []int) int {
	return len(itemsWhere(c.Receipt, func(it ledgerfile.ReceiptItem) bool { return slices.Contains(items, it.Index) }))
}

// isCurrent reports whether each item still stands as the owner saw it.
func (c choice) isCurrent() bool {
	return !slices.ContainsFunc(c.picks, func(picked pick) bool { return picked.seen != seenOf(c.Items[picked.index]) })
}

// dependents returns the parts, counted from 1, that fall with c's items and are not among them.
func (c choice) dependents() (parts []int) {
	picked := c.indexes()
	for _, i := range picked {
		for _, later := range dependents(c.Receipt, i) {
			if part, _ := partOf(c.Receipt, later); !slices.Contains(picked, later) && !slices.Contains(parts, part) {
				parts = append(parts, part)
			}
		}
	}
	return parts
}
