package policy

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/houserules"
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
	p.recorded = sync.OnceValue(p.record)
	l.current.Store(p)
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
// keeps that program's choice. No guard gets weaker, since l may be another gateway's.
// The current house rules and quiet hours, if there are any, replace those of the seal.
func (l *Live) Tighten(sealed *Policy) {
	if l == nil || l.path == "" || !sealed.live {
		return
	}
	current := l.Current()
	if current.Approval == ApproveAll || sealed.Approval == ApproveNone {
		sealed.Approval = current.Approval
	}
	if current.house.set != nil {
		sealed.house = current.house
	}
	if current.QuietHours != (houserules.QuietHours{}) {
		sealed.QuietHours, sealed.Timezone = current.QuietHours, current.Timezone
	}
	// Whatever the sealed rules held is marked so in the ledger, and stays held.
	sealed.house, sealed.Timezone, sealed.QuietHours = current.house, current.Timezone, current.QuietHours
	for _, now := range current.rules {
		if then := sealed.find(now.name); then != nil {
			*then = stricter(*then, now)
		}
	}
}

// stricter goes by the mode and then, in the same mode, by each setting. Of two
// lists neither is plainly stricter, so it takes now's.
func stricter(then, now rule) rule {
	if now.mode.weakerThan(then.mode) || then.isCode() {
		return then
	}
	if then.mode.weakerThan(now.mode) {
		return now
	}
	guard, settings := fields(now.Guard)
	_, earlier := fields(then.Guard)
	for key, setting := range settings {
		if looser(setting, earlier[key]) && !looser(earlier[key], setting) {
			setting.Set(earlier[key])
		}
	}
	now.Guard = guard.Interface().(batchctx.Guard)
	return now
}
