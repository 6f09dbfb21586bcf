package page

import (
	"fmt"
	"strconv"
	"time"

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
	// notSent stands for every other state than sent.
	notSent ledgerfile.State = "not_sent"
)

// chartStates are stacked from the bottom up.
var chartStates = []ledgerfile.State{
	ledgerfile.Sent, ledgerfile.AsDeleted, ledgerfile.Ready, ledgerfile.Scheduled, ledgerfile.AwaitingApproval, ledgerfile.Rejected,
	ledgerfile.Expired, ledgerfile.Refused, ledgerfile.Failed, ledgerfile.Unknown, notSent,
}

type reportScreen struct {
	Days            int
	States, Lengths chart
	Report          ledgerfile.Report // of the newest batches
	Accounts        []accountReport   // that the screen is for
}

type accountReport struct {
	*Account
	HourLeft, DayLeft int // write points
	InForce           *policy.Policy
}

// QuietHours returns those of the policy in force, or "".
func (a accountReport) QuietHours() string {
	if a.InForce.QuietHours == (houserules.QuietHours{}) {
		return ""
	}
	return a.InForce.QuietHours.String()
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
	s := reportScreen{Days: reportDays, Report: report}
	for n := range reportDays {
		date := since.AddDate(0, 0, n)
		s.States.add(date.Format("2"), date.Format("2 January"), days[date])
	}
	for _, b := range report.Total.Lengths {
		axis, name := strconv.Itoa(b.Max), fmt.Sprintf("%d to %d characters", b.Min, b.Max)
		if b.Max == 0 {
			axis, name = "+", fmt.Sprintf("%d characters or more", b.Min)
		}
		s.Lengths.add(axis, name, map[ledgerfile.State]int{ledgerfile.Sent: b.Sent, notSent: b.Items - b.Sent})
	}
	for _, a := range p.Accounts {
		if !p.shows(a.DID()) {
			continue
		}
		inHour, inDay, err := p.Ledger.PointsSpent(p.ctx, a.DID())
		if err != nil {
			return err
		}
		current, err := p.currentPolicy(a)
		if err != nil {
			return err
		}
		s.Accounts = append(s.Accounts, accountReport{a, max(0, p.HourlyPoints-inHour), max(0, p.DailyPoints-inDay), current.At(p.Ledger.Now())})
	}
	return p.render("report", s)
}

// currentPolicy returns the gateway's or, with none, the one that the agent's newest batch recorded.
func (p *page) currentPolicy(a *Account) (*policy.Policy, error) {
	if a.Policy != nil {
		return a.Policy.Current(), nil
	}
	for r, err := range p.Ledger.Newest(p.ctx, ledgerfile.Filter{Account: a.DID()}) {
		if err != nil {
			return nil, err
		}
		if !r.Undo {
			recorded, _, err := policy.Restore(jsontext.Value(r.Policy), nil)
			return recorded, err
		}
	}
	return policy.Default(), nil
}

// A chart is columns of stacked counts.
type chart struct {
	Columns      []column
	Totals       map[ledgerfile.State]int
	Sum, Tallest int
}

type column struct {
	Label string // short, for the axis
	Name  string // whole, for a screen reader
	Total int
	Parts []part
}

type part struct {
	State  ledgerfile.State
	Count  int
	Bottom int // the count of the parts under it
}

func (c *chart) add(label, name string, counts map[ledgerfile.State]int) {
	if c.Totals == nil {
		c.Totals = map[ledgerfile.State]int{}
	}
	col := column{Label: label, Name: name}
	for _, state := range chartStates {
		if n := counts[state]; n > 0 {
			c.Totals[state] += n
			col.Parts = append(col.Parts, part{state, n, col.Total})
			col.Total += n
		}
	}
	c.Columns, c.Sum, c.Tallest = append(c.Columns, col), c.Sum+col.Total, max(c.Tallest, col.Total)
}

// Total returns how many items of all columns are in a state.
func (c chart) Total(state ledgerfile.State) int { return c.Totals[state] }
