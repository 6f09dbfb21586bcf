package policy

import (
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Live is a policy file that can be read again while it is in use. It is safe
// for concurrent use.
type Live struct {
	path    string
	current atomic.Pointer[Policy]
	fault   atomic.Pointer[Fault]

	reloading sync.Mutex // so that an older reading never replaces a newer
}

// A Fault is why the file of a [Live] policy could not be used when it was last read.
type Fault struct {
	Since time.Time // when it was first found so
	Err   error
}

// OpenLive reads the policy file at path. If path is "", the policy is the default.
func OpenLive(path string) (*Live, error) {
	l := &Live{path: path}
	if err := l.Reload(); err != nil {
		return nil, err
	}
	return l, nil
}

// Path returns the name of the file, or "" if there is none.
func (l *Live) Path() string { return l.path }

// Current returns the policy in force. It is never nil.
func (l *Live) Current() *Policy { return l.current.Load() }

// Fault returns nil unless the latest [Live.Reload] failed.
func (l *Live) Fault() *Fault { return l.fault.Load() }

// Reload reads the file again. If it cannot be used, the policy stays as it was.
func (l *Live) Reload() error {
	l.reloading.Lock()
	defer l.reloading.Unlock()
	p, err := l.read()
	if err != nil {
		fault := &Fault{Since: time.Now(), Err: err}
		if earlier := l.Fault(); earlier != nil {
			fault.Since = earlier.Since
		}
		l.fault.Store(fault)
		return err
	}
	p.live = true
	l.current.Store(p.finish())
	l.fault.Store(nil)
	return nil
}

func (l *Live) read() (*Policy, error) {
	if l.path == "" {
		return Default(), nil
	}
	return ReadFile(l.path)
}

// Tighten makes a policy from [Restore] at least as strict as the current one, if
// its batch was sealed under a live policy. A batch that some other program sealed
// keeps that program's choice, and so does a guard that an option set. No guard gets
// weaker, since l may be another gateway's.
// The current house rules and quiet hours replace those of the seal: whatever those
// held is marked so in the ledger, and stays held.
func (l *Live) Tighten(sealed *Policy) {
	if l == nil || l.path == "" || !sealed.live {
		return
	}
	current := l.Current()
	if current.Approval == ApproveAll || sealed.Approval == ApproveNone {
		sealed.Approval = current.Approval
	}
	sealed.rules, sealed.Timezone, sealed.QuietHours = current.rules, current.Timezone, current.QuietHours
	for _, now := range current.guards {
		if then := sealed.find(now.name); then != nil && !then.isCode() && !slices.Contains(sealed.chosen, now.name) {
			*then = stricter(*then, now)
		}
	}
}

// stricter goes by the mode and then, in the same mode, by each setting. Of two
// lists neither is plainly stricter, so it takes now's. The trial that ends first counts.
func stricter(then, now guard) guard {
	g := now
	if now.mode.weakerThan(then.mode) {
		g = then
	} else if now.mode == then.mode {
		g.Guard = merged(now.Guard, then.Guard, func(now, then reflect.Value) bool { return isLooser(now, then) && !isLooser(then, now) })
	}
	for _, until := range []time.Time{then.until, now.until} {
		if g.mode != Refuse && !until.IsZero() && (g.until.IsZero() || until.Before(g.until)) {
			g.until = until
		}
	}
	return g
}
