// Package policy holds the table of built-in guards, a client's choice among
// them, and that choice as data: a TOML file, or JSON in a seal. It also runs
// the guards.
package policy

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/houserules"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/secret"
)

// DefaultExpiry is how long a batch may be sent unless its policy says otherwise.
const DefaultExpiry = time.Hour

// A Policy is the guards of one client, and what its owner must approve. It
// does not change once it is in use.
type Policy struct {
	Approval Approval
	// AlwaysAsks makes every write wait for the owner, whatever a house rule says. Only
	// an option sets it.
	AlwaysAsks bool
	Waiting    Waiting // no seal records it
	Expiry     time.Duration

	// Timezone is where times of day are read. It may be nil unless there are QuietHours.
	Timezone   *time.Location
	QuietHours houserules.QuietHours
	house      houseRules

	// These two limit the agent behind a gateway. No seal records them.
	Services   Services
	MaxWaiting int // drafts

	live        bool // it came from a [Live], which a seal records
	credentials secret.Credentials
	// recorded is set once the policy is final, so that no seal works it out again.
	recorded func() jsontext.Value

	rules []rule // every built-in guard, in force or not, and then the user's
}

// Default returns the built-in guards, each in its default mode.
func Default() *Policy {
	p := &Policy{Approval: ApproveNone, Waiting: WaitingError, Expiry: DefaultExpiry, MaxWaiting: DefaultMaxWaiting}
	for _, b := range Builtins() {
		p.rules = append(p.rules, rule{Guard: b.Guard, name: b.Guard.Name(), mode: b.Mode, builtin: b, base: b.Guard})
	}
	return p
}

// Clone returns a policy that can be changed without changing p.
func (p *Policy) Clone() *Policy {
	c := *p
	c.rules, c.recorded = slices.Clone(p.rules), nil
	return &c
}

// At returns the policy as it stands at now, with the trials that are over ended.
func (p *Policy) At(now time.Time) *Policy {
	over := func(r rule) bool { return !r.until.IsZero() && !now.Before(r.until) }
	if !slices.ContainsFunc(p.rules, over) {
		return p
	}
	p = p.Clone()
	for i := range p.rules {
		if r := &p.rules[i]; over(*r) {
			r.mode, r.reason, r.until = Refuse, "", time.Time{}
		}
	}
	return p
}

// Add adds g, or replaces the guard of its name and type. Neither can take a
// guard out of force: that needs Remove, and a reason. The fields that a
// built-in guard leaves zero keep the values of the policy's file.
func (p *Policy) Add(g batchctx.Guard, observed bool) error {
	if v := reflect.ValueOf(g); !v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil() {
		return errors.New("a guard is nil")
	}
	name := g.Name()
	if strings.TrimSpace(name) == "" {
		return fmt.Errorf("the guard %T has no name", g)
	}
	if err := validate(g); err != nil {
		return fmt.Errorf("guard %q: %w", name, err)
	}
	r := p.ruleFor(g)
	switch {
	case observed && Observe.weakerThan(r.mode) && !r.mayOnlyObserve():
		return fmt.Errorf("guard %q is in force; to only observe it, put WithoutGuard(%[1]q, reason) before Observe", name)
	case r.mode != Off && typeOf(g) != typeOf(r.Guard):
		return fmt.Errorf("there is already a guard %q; rename yours, or put WithoutGuard(%[1]q, reason) before it", name)
	case observed:
		r.mode = Observe
	default:
		r.mode, r.until = Refuse, time.Time{}
	}
	if r.Guard = g; r.isBuiltin() {
		r.Guard = filledFrom(g, r.base)
	}
	return nil
}

// ruleFor returns the rule that has g's name, and adds one if there is none. A
// built-in guard gives its name up to a user's, and goes on under another.
func (p *Policy) ruleFor(g batchctx.Guard) *rule {
	r := p.find(g.Name())
	if r != nil && r.isBuiltin() && typeOf(g) != typeOf(r.Guard) {
		r.name, r = "built-in "+r.name, nil
	}
	if r == nil {
		p.rules = append(p.rules, rule{name: g.Name(), mode: Off})
		r = &p.rules[len(p.rules)-1]
	}
	return r
}

// Remove takes a guard out, for a reason that the ledger will record.
func (p *Policy) Remove(name, reason string) error {
	r := p.find(name)
	// A program must not stop because its owner's file agrees with it.
	if r == nil || r.mode == Off && !r.written {
		var names []string
		for _, r := range p.rules {
			if r.mode != Off {
				names = append(names, r.name)
			}
		}
		return fmt.Errorf("there is no guard %q to remove; there are %q", name, names)
	}
	if strings.TrimSpace(reason) == "" {
		return fmt.Errorf("removing guard %q needs a reason that is not blank", name)
	}
	r.mode, r.reason, r.until = Off, reason, time.Time{}
	return nil
}

// Mode returns the mode of the guard with a name. It is Off if there is none.
func (p *Policy) Mode(name string) Mode {
	if r := p.find(name); r != nil {
		return r.mode
	}
	return Off
}

// Refusing returns those of the named guards that refuse, or nil if none does.
func (p *Policy) Refusing(names []string) (refusing []string) {
	for _, name := range names {
		if p.Mode(name) == Refuse {
			refusing = append(refusing, name)
		}
	}
	return refusing
}

// Removed returns the reason for each guard that was removed.
func (p *Policy) Removed() map[string]string {
	removed := map[string]string{}
	for _, r := range p.rules {
		if r.removed() {
			removed[r.name] = r.reason
		}
	}
	return removed
}

// Needs returns the facts that are worth asking the platform for on behalf of a
// batch: those that some guard needs, whether it refuses or only observes.
func (p *Policy) Needs(tx *ledger.Tx, b *ledger.Batch) (needs batchctx.Need, _ error) {
	for _, r := range p.rules {
		isSilent, err := r.isSilent(tx, b)
		if err != nil {
			return 0, err
		}
		// A trial can end between the lookups and the check.
		if (r.mode != Off || !r.until.IsZero()) && !isSilent {
			needs |= r.needs()
		}
	}
	if needs&batchctx.NeedAncestors == 0 {
		return needs, nil
	}
	hasOptOuts, err := tx.AnyOptOuts()
	if !hasOptOuts {
		needs &^= batchctx.NeedAncestors
	}
	return needs, err
}

func (p *Policy) find(name string) *rule {
	if i := slices.IndexFunc(p.rules, func(r rule) bool { return r.name == name }); i >= 0 {
		return &p.rules[i]
	}
	return nil
}
