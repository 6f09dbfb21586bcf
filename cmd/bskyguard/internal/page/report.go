package page

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/internal/houserules"
	"github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	day        = 24 * time.Hour
	reportDays = 14
	// reportBatches bounds what is read for lengths and coverage. The states are
	// counted in the index, and cover every batch.
	reportBatches = 500
)

// chartStates are stacked from the bottom up.
var chartStates = []ledgerfile.State{
	ledgerfile.Sent, deleted, ledgerfile.Ready, ledgerfile.Scheduled, ledgerfile.AwaitingApproval, ledgerfile.Rejected,
	ledgerfile.Expired, ledgerfile.Refused, ledgerfile.Failed, ledgerfile.Unknown,
}

type reportScreen struct {
	Days, Items     int
	States, Lengths chart
	Total           ledgerfile.Group // of the newest batches
	Accounts        []accountReport  // that the screen is for
}

// Count returns how many items of the period are in a state.
func (s reportScreen) Count(state ledgerfile.State) int {
	return s.States.Series[slices.Index(chartStates, state)].Total
}

type accountReport struct {
	DID     syntax.DID
	Name    string
	Shares  []ledgerfile.Share // none until the repo has been read
	Budgets []budget

	Policy     *policy.Policy
	FromBatch  bool // it is the newest batch's, and not the gateway's
	Weaker     []policy.Weakness
	QuietHours string
	Rules      []houserules.Rule
	Guards     map[policy.Mode][]string
	Settings   []string // that differ from the default
}

type budget struct {
	Window      string
	Left, Limit int
}

func (p *page) report() error {
	since := p.Ledger.Now().Truncate(day).Add(-(reportDays - 1) * day)
	days, err := p.Ledger.Days(p.ctx, since)
	if err != nil {
		return err
	}
	report, err := p.Ledger.Report(p.ctx, ledgerfile.ReportOptions{Since: since, Latest: reportBatches})
	if err != nil {
		return err
	}
	s := reportScreen{Days: reportDays, States: statesChart(days, since), Lengths: lengthsChart(report.Total.Lengths), Total: report.Total}
	for _, state := range s.States.Series {
		s.Items += state.Total
	}
	for _, a := range p.Accounts {
		if !p.shows(a.did()) {
			continue
		}
		own := accountReport{DID: a.did(), Name: p.nameOf(a.did()), FromBatch: a.Policy == nil}
		own.Shares = slices.DeleteFunc(slices.Clone(report.Shares), func(share ledgerfile.Share) bool { return share.Account != own.DID })
		inHour, inDay, err := p.Ledger.PointsSpent(p.ctx, own.DID)
		if err != nil {
			return err
		}
		own.Budgets = []budget{{"hour", max(0, p.HourlyPoints-inHour), p.HourlyPoints}, {"day", max(0, p.DailyPoints-inDay), p.DailyPoints}}
		if err := p.readPolicy(a, &own); err != nil {
			return err
		}
		s.Accounts = append(s.Accounts, own)
	}
	return p.render("report", s)
}

// statesChart counts what an undo deleted, and not the undo's own deletes.
func statesChart(days map[time.Time]map[ledgerfile.State]int, since time.Time) (c chart) {
	for _, state := range chartStates {
		c.Series = append(c.Series, series{Class: string(state), Label: label(state)})
	}
	for n := range reportDays {
		date, counts := since.AddDate(0, 0, n), make([]int, len(chartStates))
		for i, state := range chartStates {
			counts[i] = days[date][state]
		}
		c.add(date.Format("2"), date.Format("2 January"), counts...)
	}
	return c
}

func lengthsChart(buckets []ledgerfile.Bucket) chart {
	c := chart{Series: []series{{Class: "sent", Label: "Sent"}, {Class: "rejected", Label: "Not sent"}}}
	for _, b := range buckets {
		axis, name := strconv.Itoa(b.Max), fmt.Sprintf("%d to %d characters", b.Min, b.Max)
		if b.Max == 0 {
			axis, name = "+", fmt.Sprintf("%d characters or more", b.Min)
		}
		c.add(axis, name, b.Sent, b.Items-b.Sent)
	}
	return c
}

func (p *page) readPolicy(a *Account, own *accountReport) error {
	current, names, err := p.currentPolicy(a)
	if err != nil {
		return err
	}
	own.Policy = current.At(p.Ledger.Now())
	own.Weaker, own.Guards = own.Policy.Weaker(), map[policy.Mode][]string{}
	if current.QuietHours != (houserules.QuietHours{}) {
		own.QuietHours = fmt.Sprintf("%s, %s time", current.QuietHours, current.Timezone)
	}
	own.Rules = current.HouseRules() // A policy that a batch recorded has only their hash, and shows none.
	for _, b := range policy.Builtins() {
		names = append(names, b.Guard.Name())
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		mode := own.Policy.Mode(name)
		own.Guards[mode] = append(own.Guards[mode], name)
	}
	own.Settings, err = settings(own.Policy.Record())
	return err
}

// currentPolicy returns the gateway's or, with none, the one that the agent's newest
// batch recorded. ownGuards are those of its guards that are Go code in the agent.
func (p *page) currentPolicy(a *Account) (current *policy.Policy, ownGuards []string, err error) {
	if a.Policy != nil {
		return a.Policy.Current(), nil, nil
	}
	for r, err := range p.Ledger.Newest(p.ctx, ledgerfile.Filter{Account: a.did()}) {
		if err != nil {
			return nil, nil, err
		}
		if !r.Undo {
			return policy.Restore(jsontext.Value(r.Policy), nil)
		}
	}
	return policy.Default(), nil, nil
}

// settings words the thresholds in a recorded policy.
func settings(recorded jsontext.Value) (all []string, err error) {
	var record struct {
		Guards map[string]map[string]jsontext.Value `json:"guards"`
	}
	if len(recorded) > 0 {
		err = json.Unmarshal(recorded, &record)
	}
	for guard, values := range record.Guards {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			if key != "mode" && key != "reason" && key != "until" {
				all = append(all, fmt.Sprintf("%s: %s = %s", strings.ReplaceAll(guard, "-", " "), key, values[key]))
			}
		}
	}
	slices.Sort(all)
	return all, err
}

// A chart is columns of stacked counts.
type chart struct {
	Series  []series
	Columns []column
	Tallest int
}

type series struct {
	Class, Label string
	Total        int
}

type column struct {
	Label string // short, for the axis
	Name  string // whole, for a screen reader
	Total int
	Parts []part
}

type part struct {
	series     // with this column's count as its Total
	Bottom int // the count of the parts under it
}

// add appends a column with a count for each of c.Series.
func (c *chart) add(label, name string, counts ...int) {
	col := column{Label: label, Name: name}
	for i, n := range counts {
		if n > 0 {
			c.Series[i].Total += n
			col.Parts = append(col.Parts, part{series{c.Series[i].Class, c.Series[i].Label, n}, col.Total})
			col.Total += n
		}
	}
	c.Columns, c.Tallest = append(c.Columns, col), max(c.Tallest, col.Total)
}
