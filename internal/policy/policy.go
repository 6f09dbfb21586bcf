// Package policy holds the table of built-in guards, a client's choice among
// them, and that choice as data: a TOML file, or JSON in a seal. It also runs
// the guards and the house rules.
package policy

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/internal/houserules"
	"github.com/bskyguard/bskyguard/internal/secret"
)

// The defaults. As many drafts may wait as the largest batch holds.
const (
	DefaultExpiry     = time.Hour
	DefaultMaxWaiting = 200
)

// Approval says which writes wait for the owner where no house rule decides.
type Approval string

// The choices, weakest first.
const (
	ApproveNone      Approval = "none"
	ApproveAddressed Approval = "addressed"
	ApproveAll       Approval = "all"
)

// Waiting says what a plain request is told when its write has to wait.
type Waiting string

// The choices.
const (
	WaitingError  Waiting = "error"  // an error that says so
	WaitingAccept Waiting = "accept" // success, with the address that the record will have
)

// A Policy is the guards of one client, and what its owner must approve. It
// does not change once it is in use.
type Policy struct {
	Approval Approval
	Expiry   time.Duration // how long a batch may be sent
	// Timezone is where times of day are read. It may be nil unless there are QuietHours.
	Timezone   *time.Location
	QuietHours houserules.QuietHours

	// No seal records these.
	AlwaysAsks  bool // every write waits for the owner, whatever a house rule says
	Waiting     Waiting
	Services    []string // what a gateway lets Atproto-Proxy name, besides the AppView and chat
	MaxWaiting  int      // how many drafts a gateway lets wait
	credentials secret.Credentials

	guards []guard // every built-in one, in force or not, and then the user's
	rules  ruleSet
	live   bool     // it came from a [Live]
	chosen []string // if so, the guards that options have changed
	// These are nil until [Policy.finish].
	recorded func() jsontext.Value
	reread   func() (reading, error)
}

// Default returns the built-in guards, each in its default mode.
func Default() *Policy {
	p := &Policy{Approval: ApproveNone, Waiting: WaitingError, Expiry: DefaultExpiry, MaxWaiting: DefaultMaxWaiting}
	for _, b := range Builtins() {
		p.guards = append(p.guards, guard{Guard: b.Guard, name: b.Guard.Name(), mode: b.Mode, builtin: b, base: b.Guard})
	}
	return p
}

func (p *Policy) clone() *Policy {
	c := *p
	c.guards, c.recorded, c.reread = slices.Clone(p.guards), nil, nil
	return &c
}

// At returns the policy as it stands at now, with the trials that are over ended.
func (p *Policy) At(now time.Time) *Policy {
	isOver := func(g guard) bool { return !g.until.IsZero() && !now.Before(g.until) }
	if !slices.ContainsFunc(p.guards, isOver) {
		return p
	}
	p = p.clone()
	for i := range p.guards {
		if g := &p.guards[i]; isOver(*g) {
			g.mode, g.reason, g.until = Refuse, "", time.Time{}
		}
	}
	return p
}

// An Edit is one option's change to a policy.
type Edit func(*Policy) error

// A Choice is what a client's options say about its policy. It is kept apart
// from the result because the same edits also refine a seal's recorded policy.
type Choice struct {
	File  *Policy // nil unless a file was given
	Edits []Edit
}

// Refine returns the file's policy, or base if there is no file, with the edits
// made in order. If some fail it still returns the policy that the others make.
func (c Choice) Refine(base *Policy) (*Policy, error) {
	base = cmp.Or(c.File, base)
	p := base.clone()
	var errs []error
	for _, edit := range c.Edits {
		errs = append(errs, edit(p))
	}
	for i, was := range base.guards {
		if g := p.guards[i]; p.live && (g.mode != was.mode || !reflect.DeepEqual(g.Guard, was.Guard)) {
			p.chosen = append(slices.Clip(p.chosen), g.name)
		}
	}
	return p.finish(), errors.Join(errs...)
}

// Add adds a guard, or replaces the one of its name and type. Neither can take a
// guard out of force: that needs Remove, and a reason. The fields that a
// built-in guard leaves zero keep the values of the policy's file.
func (p *Policy) Add(added batchctx.Guard, observed bool) error {
	if v := reflect.ValueOf(added); !v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil() {
		return errors.New("a guard is nil")
	}
	name := added.Name()
	if strings.TrimSpace(name) == "" {
		return fmt.Errorf("the guard %T has no name", added)
	}
	if err := validate(added); err != nil {
		return fmt.Errorf("guard %q: %w", name, err)
	}
	g := p.findOrAdd(added)
	switch {
	case observed && Observe.weakerThan(g.mode) && !g.mayObserveWithoutReason():
		return fmt.Errorf("guard %q is in force; to only observe it, put WithoutGuard(%[1]q, reason) before Observe", name)
	case g.mode != Off && typeOf(added) != typeOf(g.Guard):
		return fmt.Errorf("there is already a guard %q; rename yours, or put WithoutGuard(%[1]q, reason) before it", name)
	case observed:
		g.mode = Observe
	default:
		g.mode, g.until = Refuse, time.Time{}
	}
	g.Guard = added
	if g.isBuiltin() {
		g.Guard = filledFrom(added, g.base)
	}
	return nil
}

// Tune sets the fields of a built-in guard that tuned does not leave zero, as the
// policy's file would. The guard keeps its mode.
func (p *Policy) Tune(tuned batchctx.Guard) error {
	i := slices.IndexFunc(p.guards, func(g guard) bool { return g.isBuiltin() && reflect.TypeOf(g.builtin.Guard) == reflect.TypeOf(tuned) })
	if i < 0 {
		return fmt.Errorf("%T is not a built-in guard", tuned)
	}
	if err := validate(tuned); err != nil {
		return fmt.Errorf("guard %q: %w", tuned.Name(), err)
	}
	g := &p.guards[i]
	g.Guard, g.base = filledFrom(tuned, g.Guard), filledFrom(tuned, g.base)
	return nil
}

// Remove takes a guard out, for a reason that the ledger will record.
func (p *Policy) Remove(name, reason string) error {
	g := p.find(name)
	// A program must not stop because its owner's file agrees with it.
	if g == nil || g.mode == Off && !g.written {
		var names []string
		for _, g := range p.guards {
			if g.mode != Off {
				names = append(names, g.name)
			}
		}
		return fmt.Errorf("there is no guard %q to remove; there are %q", name, names)
	}
	if strings.TrimSpace(reason) == "" {
		return fmt.Errorf("removing guard %q needs a reason that is not blank", name)
	}
	g.mode, g.reason, g.until = Off, reason, time.Time{}
	return nil
}

func (p *Policy) find(name string) *guard {
	if i := slices.IndexFunc(p.guards, func(g guard) bool { return g.name == name }); i >= 0 {
		return &p.guards[i]
	}
	return nil
}

// findOrAdd returns the guard that has the name of added, and makes one that is off if
// there is none. A built-in guard gives its name up to a user's, and goes on under another.
func (p *Policy) findOrAdd(added batchctx.Guard) *guard {
	if g := p.find(added.Name()); g != nil {
		if !g.isBuiltin() || typeOf(added) == typeOf(g.Guard) {
			return g
		}
		g.name = "built-in " + g.name
	}
	p.guards = append(p.guards, guard{name: added.Name(), mode: Off})
	return &p.guards[len(p.guards)-1]
}

// Mode returns the mode of the guard with a name. It is Off if there is none.
func (p *Policy) Mode(name string) Mode {
	if g := p.find(name); g != nil {
		return g.mode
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
	for _, g := range p.guards {
		// A file may also give a reason for a threshold, or for making a guard stricter.
		if g.reason != "" && (!g.written || g.mode.weakerThan(g.builtin.Mode)) {
			removed[g.name] = g.reason
		}
	}
	return removed
}

// Window returns how far back the built-in guard that looks furthest compares a
// text with those that were sent.
func (p *Policy) Window() (longest time.Duration) {
	for _, g := range p.guards {
		if !g.isBuiltin() {
			continue
		}
		if _, settings := fields(g.Guard); settings["window"].IsValid() {
			longest = max(longest, time.Duration(settings["window"].Int()))
		}
	}
	return longest
}

// Knowing returns p for one call of a client that has these tokens and password.
func (p *Policy) Knowing(credentials ...string) *Policy {
	c := *p
	c.credentials = credentials
	return &c
}

// Blanker returns what blanks the secrets in a draft before anything else reads
// it. Unless the secret guard refuses at now it is nil, which blanks nothing: a
// write that may go out must go as it was written.
func (p *Policy) Blanker(now time.Time) *secret.Finder {
	for _, g := range p.At(now).guards {
		if s, ok := g.Guard.(guards.Secret); ok && g.mode == Refuse {
			return secret.NewFinder(s.Keys, p.credentials)
		}
	}
	return nil
}
