package page

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/internal/houserules"
	"github.com/bskyguard/bskyguard/internal/plain"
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
	Total           ledgerfile.Group   // of the newest batches
	Shares          []ledgerfile.Share // none until the repo has been read
	Budgets         []budget
	Policy          policyView
}

// Count returns how many items of the period are in a state.
func (s reportScreen) Count(state ledgerfile.State) int {
	return s.States.Series[slices.Index(chartStates, state)].Total
}

type budget struct {
	Window      string
	Left, Limit int
}

func (p *page) report(w http.ResponseWriter, r *http.Request) error {
	s := reportScreen{Days: reportDays}
	account, _ := p.Login.Account()
	since := p.Ledger.Now().Truncate(day).Add(-(reportDays - 1) * day)
	counts, err := p.Ledger.Counts(r.Context())
	if err != nil {
		return err
	}
	deletions, err := p.Ledger.Deletions(r.Context(), since)
	if err != nil {
		return err
	}
	s.States = statesChart(counts, deletions, since)
	inHour, inDay, err := p.Ledger.PointsSpent(r.Context(), account)
	if err != nil {
		return err
	}
	s.Budgets = []budget{{"hour", max(0, p.HourlyPoints-inHour), p.HourlyPoints}, {"day", max(0, p.DailyPoints-inDay), p.DailyPoints}}
	for _, state := range s.States.Series {
		s.Items += state.Total
	}
	report, err := p.Ledger.Report(r.Context(), ledgerfile.ReportOptions{Since: since, Latest: reportBatches})
	if err != nil {
		return err
	}
	s.Shares = slices.DeleteFunc(report.Shares, func(share ledgerfile.Share) bool { return share.Account != account })
	s.Total, s.Lengths = report.Total, lengthsChart(report.Total.Lengths)
	if s.Policy, err = p.policyInForce(r.Context()); err != nil {
		return err
	}
	return p.render(w, r, http.StatusOK, "report", s)
}

// statesChart counts what an undo deleted, and not the undo's own deletes.
func statesChart(all ledgerfile.Counts, deletions ledgerfile.Deletions, since time.Time) (c chart) {
	for _, state := range chartStates {
		c.Series = append(c.Series, series{Class: string(state), Label: label(state)})
	}
	for n := range reportDays {
		date, counts := since.AddDate(0, 0, n), make([]int, len(chartStates))
		for i, state := range chartStates {
			counts[i] = all.Days[date][state] - deletions.Undoing[date][state]
		}
		counts[slices.Index(chartStates, ledgerfile.Sent)] -= deletions.Deleted[date]
		counts[slices.Index(chartStates, deleted)] = deletions.Deleted[date]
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

type policyView struct {
	FromBatch  bool // it is the newest batch's, and not the gateway's
	Approval   policy.Approval
	Expiry     string
	Rules      []houserules.Rule
	QuietHours string
	Modes      []modeView
	Settings   []string // that differ from the default
	Weaker     []policy.Weakness
}

type modeView struct {
	Mode   policy.Mode
	Guards []string
}

func (p *page) policyInForce(ctx context.Context) (policyView, error) {
	inForce, ownGuards, err := p.currentPolicy(ctx)
	if err != nil {
		return policyView{}, err
	}
	inForce = inForce.At(p.Ledger.Now())
	v := policyView{FromBatch: p.Policy == nil, Approval: inForce.Approval, Expiry: plain.Duration(inForce.Expiry), Weaker: inForce.Weaker()}
	if inForce.QuietHours != (houserules.QuietHours{}) {
		v.QuietHours = fmt.Sprintf("%s, %s time", inForce.QuietHours, inForce.Timezone)
	}
	// A policy that a batch recorded has only a hash of its rules, and shows none.
	v.Rules = inForce.HouseRules()
	var names []string
	for _, b := range policy.Builtins() {
		names = append(names, b.Guard.Name())
	}
	names = slices.Compact(slices.Sorted(slices.Values(append(names, ownGuards...))))
	for _, mode := range []policy.Mode{policy.Refuse, policy.Ask, policy.Observe, policy.Off} {
		if in := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return inForce.Mode(name) != mode }); len(in) > 0 {
			v.Modes = append(v.Modes, modeView{mode, in})
		}
	}
	v.Settings, err = settings(inForce.Record())
	return v, err
}

// currentPolicy returns the gateway's or, with none, the one that the agent's newest
// batch recorded. ownGuards are those of its guards that are Go code in the agent.
func (p *page) currentPolicy(ctx context.Context) (current *policy.Policy, ownGuards []string, err error) {
	if p.Policy != nil {
		return p.Policy.Current(), nil, nil
	}
	for r, err := range p.Ledger.Newest(ctx, ledgerfile.Filter{}) {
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
