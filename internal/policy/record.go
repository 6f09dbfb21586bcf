package policy

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/houserules"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// Record returns p as JSON, for a seal: the keys of the file that differ from
// the default, under "rules" the ID of its house rules, and under "code" whatever
// is Go code. It is nil for the default.
func (p *Policy) Record() jsontext.Value {
	if p.recorded != nil {
		return p.recorded()
	}
	return p.record()
}

func (p *Policy) record() jsontext.Value {
	doc := p.document()
	if len(doc) == 0 {
		return nil
	}
	// Every value is a string, a finite number, a bool or a list of strings.
	data, _ := json.Marshal(doc, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	return data
}

func (p *Policy) document() table {
	byName := table{}
	var codes []code
	for _, g := range p.guards {
		if t := g.document(); g.builtin.Guard != nil && len(t) > 0 {
			byName[Key(g.builtin.Guard.Name())] = t
		}
		if g.mode != Off && g.isCode() {
			standIn, _ := g.Guard.(code)
			codes = append(codes, code{g.name, g.mode, g.isBuiltin() || standIn.IsRule})
		}
	}
	doc := table{}
	setIf(doc, p.Approval != ApproveNone, "approval", p.Approval)
	setIf(doc, p.Expiry != DefaultExpiry, "expiry", plain.Duration(p.Expiry))
	setIf(doc, p.Timezone != nil, "timezone", p.Timezone.String())
	setIf(doc, p.hasQuietHours(), "quiet-hours", p.QuietHours.String())
	setIf(doc, len(byName) > 0, "guards", byName)
	setIf(doc, codes != nil, "code", codes)
	setIf(doc, p.live, "live", true)
	setIf(doc, p.chosen != nil, "chosen", p.chosen)
	setIf(doc, p.rules.id != "", "rules", p.rules.id)
	return doc
}

func (g guard) document() table {
	doc := table{}
	own, _ := g.changed()
	for key, setting := range own {
		doc[key] = encode(setting)
	}
	setIf(doc, g.mode != g.builtin.Mode || !g.until.IsZero(), "mode", g.mode)
	setIf(doc, g.reason != "", "reason", g.reason)
	setIf(doc, !g.until.IsZero(), "until", g.until.Format(time.RFC3339Nano))
	return doc
}

func setIf(doc table, differs bool, key string, value any) {
	if differs {
		doc[key] = value
	}
}

// Restore returns the policy that [Policy.Record] wrote. The guards that are Go code
// come, by name, from have, which may be nil. So do the house rules if they are the
// same; otherwise they need [Policy.LoadHouseRules].
//
// Those that have lacks are named in lacks. Each is stood in for by a guard that
// cannot decide, so nothing is sent without a check that the seal asked for.
func Restore(recorded jsontext.Value, have *Policy) (p *Policy, lacks []string, err error) {
	if len(recorded) == 0 {
		return Default(), nil, nil
	}
	have = cmp.Or(have, new(Policy))
	r, err := have.readRecord(recorded)
	if err != nil {
		return nil, nil, fmt.Errorf("the recorded policy cannot be read, and may be a newer release's: %w", err)
	}
	p = r.policy.clone()
	if have.rules.id == p.rules.id {
		p.rules = have.rules
	}
	for _, c := range r.Code {
		runs := have.guardFor(c)
		if _, isLacking := runs.(code); isLacking {
			lacks = append(lacks, c.Guard)
		}
		g := p.find(c.Guard)
		if g == nil || !c.IsRule {
			g = p.findOrAdd(runs)
		}
		g.Guard, g.mode = runs, c.Mode
	}
	return p, lacks, nil
}

// finish returns p, which must not change afterwards. Its record is then written
// once and read back once, however many writes need it.
func (p *Policy) finish() *Policy {
	p.recorded = sync.OnceValue(p.record)
	p.reread = sync.OnceValues(func() (reading, error) { return readRecord(p.Record()) })
	return p
}

// readRecord reads a record, which is most often p's own.
func (p *Policy) readRecord(recorded jsontext.Value) (reading, error) {
	if p.reread != nil && bytes.Equal(p.Record(), recorded) {
		return p.reread()
	}
	return readRecord(recorded)
}

// A reading is a recorded policy, and the keys of its record that no file has.
type reading struct {
	policy *Policy
	Code   []code   `json:"code"`
	Live   bool     `json:"live"`
	Chosen []string `json:"chosen"`
	Rules  string   `json:"rules"`
}

func readRecord(recorded jsontext.Value) (r reading, _ error) {
	var doc table
	if err := cmp.Or(json.Unmarshal(recorded, &doc), json.Unmarshal(recorded, &r)); err != nil {
		return r, err
	}
	maps.DeleteFunc(doc, func(key string, _ any) bool { return slices.Contains([]string{"code", "live", "chosen", "rules"}, key) })
	r.policy = Default()
	if faults := r.policy.read(doc); faults != nil {
		return r, faults[0]
	}
	r.policy.live, r.policy.chosen, r.policy.rules.id = r.Live, r.Chosen, r.Rules
	return r, nil
}

// guardFor returns the guard that c names, or c itself if p has none.
func (p *Policy) guardFor(c code) batchctx.Guard {
	if g := p.find(c.Guard); g != nil && g.isCode() && g.isBuiltin() == c.IsRule {
		return g.Guard
	}
	return c
}

// A code names a guard that only Go can run, and stands in for it in a process that lacks it.
type code struct {
	Guard  string `json:"name"`
	Mode   Mode   `json:"mode"`
	IsRule bool   `json:"rule,omitzero"` // it is a built-in guard that was given a function
}

func (c code) Name() string { return c.Guard }

func (code) Needs() batchctx.Need { return 0 }

func (c code) Check(writes []batchctx.Write, _ batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		r.Fail(w, fmt.Errorf("%q is Go code that this program lacks; the program that sealed the batch can send it", c.Guard))
	}
	return r
}

// RulesNote begins the name under which the ledger keeps a set of house rules. Their ID ends it.
const RulesNote = "rules/"

const (
	// ServedNote begins the name under which the ledger keeps the path of the policy that
	// an account was last served under, if that held anything back. Its DID ends it.
	ServedNote = "served/"
	// UnknownPath is that note after an upgrade, since the old formats have no paths.
	UnknownPath = "?"
)

// A ruleSet is the [[rule]] tables of a policy. They can hold thousands of words,
// so a seal records only their ID, and the ledger keeps their record once. A restored
// policy has only the ID until they are loaded.
type ruleSet struct {
	houserules.Set
	id     string         // a hash of record; "" if there are no rules
	record jsontext.Value // the tables as JSON, without their examples
}

func (s *ruleSet) read(value any) (faults []fault) {
	tables, ok := value.([]any)
	if !ok {
		return faultAt(errors.New("each rule starts with a line [[rule]], in double brackets"))
	}
	if s.Set, faults = readRules(tables); s.Rules == nil {
		return faults
	}
	for _, t := range tables {
		maps.DeleteFunc(t.(table), func(key string, _ any) bool { return Key(key) == "matches" || Key(key) == "passes" })
	}
	record, err := json.Marshal(tables, json.Deterministic(true))
	s.id, s.record = idOf(record), record
	return faultAt(err)
}

func (s *ruleSet) isLacking() bool { return s.id != "" && s.Rules == nil }

func idOf(record []byte) string { return fmt.Sprintf("%x", sha256.Sum256(record)) }

// HouseRules returns the policy's rules. A restored policy shows none until they are loaded.
func (p *Policy) HouseRules() []houserules.Rule { return p.rules.Rules }

// HouseRulesRecord returns what the ledger must keep, under id, for any seal that
// records p. id is "" if p has no rules.
func (p *Policy) HouseRulesRecord() (id string, record jsontext.Value) {
	return p.rules.id, p.rules.record
}

// LoadHouseRules completes a policy from [Restore]. It calls load, for what
// [Policy.HouseRulesRecord] returned, only if the policy lacks its rules.
func (p *Policy) LoadHouseRules(load func(id string) (jsontext.Value, error)) error {
	if !p.rules.isLacking() {
		return nil
	}
	record, err := load(p.rules.id)
	if err != nil {
		return fmt.Errorf("the recorded house rules cannot be read: %w", err)
	}
	var tables []any
	if idOf(record) != p.rules.id || json.Unmarshal(record, &tables) != nil {
		return errors.New("the recorded house rules are missing or damaged")
	}
	set, faults := readRules(tables)
	if faults != nil {
		return fmt.Errorf("the recorded house rules cannot be read, and may be a newer release's: %w", faults[0])
	}
	p.rules.Set, p.rules.record = set, record
	return nil
}
