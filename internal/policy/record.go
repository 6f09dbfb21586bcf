package policy

import (
	"cmp"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
)

// code names a guard or a rule that only Go can run.
type code struct {
	Name string `json:"name"`
	Mode Mode   `json:"mode"`
	// Rule is true of a built-in guard that was given a function.
	Rule bool `json:"rule,omitzero"`
}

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
	var named []code
	for _, r := range p.rules {
		if r.mode != Off && r.isCode() {
			absent, _ := r.Guard.(missing)
			named = append(named, code{r.name, r.mode, r.isBuiltin() || absent.Rule})
			doc["code"] = named
		}
	}
	if p.live {
		doc["live"] = true
	}
	if p.house.id != "" {
		doc["rules"] = p.house.id
	}
	if len(doc) == 0 {
		return nil
	}
	// Every value is a string, a finite number, a bool or a list of strings.
	data, _ := json.Marshal(doc, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	return data
}

// Restore returns the policy that [Policy.Record] wrote. The guards and rules
// that are Go code come, by name, from have, which may be nil. So do the house
// rules if they are the same; otherwise they need [Policy.LoadHouseRules].
//
// Those that have lacks are named in lacks. Each is stood in for by a guard that
// cannot decide, so nothing is sent without a check that the seal asked for.
func Restore(recorded jsontext.Value, have *Policy) (p *Policy, lacks []string, err error) {
	p = Default()
	if len(recorded) == 0 {
		return p, nil, nil
	}
	var doc table
	var rec struct {
		Code  []code `json:"code"`
		Live  bool   `json:"live"`
		Rules string `json:"rules"`
	}
	if err := cmp.Or(json.Unmarshal(recorded, &doc), json.Unmarshal(recorded, &rec)); err != nil {
		return nil, nil, fmt.Errorf("the recorded policy cannot be read: %w", err)
	}
	delete(doc, "code")
	delete(doc, "live")
	p.live = rec.Live
	delete(doc, "rules")
	if p.house.id = rec.Rules; have != nil && have.house.id == rec.Rules {
		p.house = have.house
	}
	if faults := p.read(doc); faults != nil {
		return nil, nil, fmt.Errorf("the recorded policy cannot be read, and may be a newer release's: %w", faults[0])
	}
	for _, c := range rec.Code {
		var g batchctx.Guard = missing{c}
		if own := have.code(c); own != nil {
			g = own
		} else {
			lacks = append(lacks, c.Name)
		}
		r := p.find(c.Name)
		if r == nil || !c.Rule {
			r = p.ruleFor(g)
		}
		r.Guard, r.mode = g, c.Mode
	}
	return p, lacks, nil
}

// code returns the guard that c names, or nil.
func (p *Policy) code(c code) batchctx.Guard {
	if p == nil {
		return nil
	}
	if r := p.find(c.Name); r != nil && r.isCode() && r.isBuiltin() == c.Rule {
		if _, absent := r.Guard.(missing); !absent {
			return r.Guard
		}
	}
	return nil
}

// missing stands in for Go code that this process does not have.
type missing struct{ code }

func (g missing) Name() string { return g.code.Name }

func (missing) Needs() batchctx.Need { return 0 }

func (g missing) Check(writes []batchctx.Write, _ batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		r.Fail(w, fmt.Errorf("%q is Go code that this program lacks; the program that sealed the batch can send it", g.Name()))
	}
	return r
}
