package guardedxrpc

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/engine"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// An Option configures a guard when it is constructed. Options apply in order.
// If one is invalid, reads still pass and every write is refused with its error.
type Option func(*config) error

type config struct {
	settings  engine.Settings
	ledger    func() (*ledgerfile.Ledger, error)
	autoSeal  bool
	allowed   map[string]bool // by lower-case NSID
	secrets   []string
	retryWait time.Duration
	cache     lookup.Cache
	keptRules sync.Map

	invalid error
}

func newConfig(opts []Option) *config {
	c := &config{ledger: defaultLedger(), allowed: map[string]bool{}, retryWait: 250 * time.Millisecond}
	c.settings = engine.Settings{
		Hourly: 5000, Daily: 35000,
		Retries: 3, Backoff: c.backoff, Log: slog.New(slog.DiscardHandler),
	}
	var faults []batchctx.Violation
	for _, opt := range append(opts[:len(opts):len(opts)], choosePolicy) {
		err := errors.New("an option is nil")
		if opt != nil {
			err = opt(c)
		}
		if err != nil {
			faults = append(faults, batchctx.Violation{Guard: engine.RuleOptions, Message: err.Error()})
		}
	}
	if faults != nil {
		c.invalid = &RefusedError{Violations: faults}
	}
	return c
}

// choosePolicy runs after the other options, so that they refine a policy file
// wherever it stands among them.
func choosePolicy(c *config) (err error) {
	s := &c.settings
	s.Policy, err = s.Choice.Refine(policy.Default())
	switch {
	case s.Live == nil:
	case s.Choice.File != nil:
		err = errors.New("WithLivePolicy and WithPolicyFile each give the policy; use one")
	default: // The options may name a guard that only its file turns on.
		_, err = s.Choice.Refine(s.Live.Current())
	}
	return err
}

// refine returns an option that changes the policy.
func refine(edit policy.Edit) Option {
	return func(c *config) error { c.settings.Choice.Edits = append(c.settings.Choice.Edits, edit); return nil }
}

// WithLedger sets the ledger, which the caller closes. The default is the file
// at [ledgerfile.DefaultPath], opened on first use.
func WithLedger(l *ledgerfile.Ledger) Option {
	return func(c *config) error {
		if l == nil {
			return errors.New("WithLedger was given a nil ledger")
		}
		c.ledger = func() (*ledgerfile.Ledger, error) { return l, nil }
		return nil
	}
}

// AutoSeal makes the transport seal a write whose context has no batch, as a
// batch of its own. Every guard runs on it.
func AutoSeal() Option {
	return func(c *config) error { c.autoSeal = true; return nil }
}

// RemoteAgent is for a client that writes on behalf of an agent in another process,
// as the gateway's does. It changes four things, none of which lets more out:
//
//   - The agent can lose an answer on the way. If it sends the very same record or
//     message again, and nothing has overtaken the first, it gets the recorded result.
//   - Its reason for [batchctx.Item.AllowBot] makes that item wait for the owner.
//   - It can add no draft beyond the policy's max-waiting.
//   - Under a policy that holds nothing back, its uploads are streamed and not kept.
func RemoteAgent() Option {
	return func(c *config) error { c.settings.Remote = true; return nil }
}

// WithSecrets has the secret guard refuse these texts as it does the client's own
// token. Use it for a password that the guard did not see the client log in with.
func WithSecrets(secrets ...string) Option {
	return func(c *config) error { c.secrets = append(c.secrets, secrets...); return nil }
}

// RequireApproval keeps each item as a draft until [ledgerfile.Ledger.Approve]
// approves it. Unlike approval = "all" in a policy file, no house rule lifts it.
//
// With [AutoSeal], a write is kept as a draft and its call returns
// [ErrAwaitingApproval]. Repeating the call makes no second draft, and sends the
// draft once it is approved, as [ResumeAll] does.
func RequireApproval() Option {
	return refine(func(p *policy.Policy) error {
		p.Approval, p.AlwaysAsks = policy.ApproveAll, true
		return nil
	})
}

// WithPolicyFile takes the guards, the expiry and what needs approval from a TOML
// file, which is read when the client is made. "bskyguard init" writes one to
// start from, and docs/policy.md describes it.
//
// What the file leaves out keeps its default. The other options refine it,
// whether they come before or after this one.
func WithPolicyFile(path string) Option {
	return func(c *config) (err error) {
		if c.settings.Choice.File != nil {
			return errors.New("WithPolicyFile was given twice; a client has one policy")
		}
		c.settings.Choice.File, err = policy.ReadFile(path)
		return err
	}
}

// WithSealedPolicy makes the client send a batch under the policy that its seal
// recorded, where it would otherwise use the default. The other options refine
// that policy, and [WithPolicyFile] replaces it. It is for a program that resumes
// what others sealed, and trusts their choice of guards.
func WithSealedPolicy() Option {
	return func(c *config) error { c.settings.SealedPolicy = true; return nil }
}

// WithGuard puts a guard in force. A built-in one replaces its default, which
// is how a threshold is set or a lint is made to refuse; the fields that it
// leaves zero keep the policy file's values. If g has a method Validate() error,
// an error from it makes the option invalid.
func WithGuard(g batchctx.Guard) Option {
	return refine(func(p *policy.Policy) error { return p.Add(g, false) })
}

// Observe adds a lint: a guard whose findings are recorded and stop nothing. To
// observe a guard that is in force, remove it with [WithoutGuard] first.
func Observe(g batchctx.Guard) Option {
	return refine(func(p *policy.Policy) error { return p.Add(g, true) })
}

// Tune sets the fields of a built-in guard that g does not leave zero. Unlike
// [WithGuard], it leaves the guard in the mode that the policy gave it.
func Tune(g batchctx.Guard) Option {
	return refine(func(p *policy.Policy) error { return p.Tune(g) })
}

// WithoutGuard removes the guard or lint with a name. The reason must not be
// blank, and is recorded with every batch.
func WithoutGuard(name, reason string) Option {
	return refine(func(p *policy.Policy) error { return p.Remove(name, reason) })
}

// AllowProcedure lets a procedure that the guard does not read pass unchecked
// and unrecorded. The procedures that write records and messages cannot be
// allowed. Allowing com.atproto.repo.uploadBlob sends files with their metadata.
func AllowProcedure(nsid string) Option {
	return func(c *config) error {
		if _, err := syntax.ParseNSID(nsid); err != nil {
			return fmt.Errorf("AllowProcedure(%q): %w", nsid, err)
		}
		if guardedRoute(nsid) != "" {
			return fmt.Errorf("AllowProcedure(%q): that procedure is always guarded", nsid)
		}
		c.allowed[strings.ToLower(nsid)] = true
		return nil
	}
}

// WithExpiry sets how long the batches that this client seals may be sent,
// counted from approval where that is required. The default is an hour.
func WithExpiry(d time.Duration) Option {
	return refine(func(p *policy.Policy) error {
		if d < time.Millisecond {
			return fmt.Errorf("WithExpiry(%v): it must be at least 1ms", d)
		}
		p.Expiry = d
		return nil
	})
}

// WithWriteLimits sets the write points that an account may spend in an hour
// and in a day. The defaults are Bluesky's, 5,000 and 35,000. For a server with
// no limits, pass [math.MaxInt].
func WithWriteLimits(hourly, daily int) Option {
	return func(c *config) error {
		if hourly <= 0 || daily <= 0 {
			return fmt.Errorf("WithWriteLimits(%d, %d): both must be positive", hourly, daily)
		}
		c.settings.Hourly, c.settings.Daily = hourly, daily
		return nil
	}
}

// WithRetries sets how many times a create or a lookup is tried again within
// one call, and the first wait, which then doubles. The default is 3 and 250ms.
func WithRetries(n int, wait time.Duration) Option {
	return func(c *config) error {
		if n < 0 || wait < 0 {
			return fmt.Errorf("WithRetries(%d, %v): neither may be negative", n, wait)
		}
		c.settings.Retries, c.retryWait = n, wait
		return nil
	}
}

// WithLogger logs each write that did not go through, and each outcome that the
// ledger failed to record. By default nothing is logged.
func WithLogger(log *slog.Logger) Option {
	return func(c *config) error {
		if log == nil {
			return errors.New("WithLogger was given a nil logger")
		}
		c.settings.Log = log
		return nil
	}
}

// A LivePolicy is a policy file that can be read again while clients use it. Make
// one with [OpenPolicy], and pass it to [WithLivePolicy].
//
// Its method Reload() error reads the file again, and keeps the policy as it was
// if the file cannot be used. It is safe for concurrent use.
type LivePolicy = policy.Live

// OpenPolicy reads a policy file, as [WithPolicyFile] does.
func OpenPolicy(path string) (*LivePolicy, error) {
	if path == "" {
		return nil, errors.New("OpenPolicy needs the name of a file")
	}
	return policy.OpenLive(path)
}

// WithLivePolicy is like [WithPolicyFile], but each call uses the policy as it was
// last read.
//
// Beside [WithSealedPolicy], it only makes a batch's recorded policy stricter,
// and only if that batch was also sealed under a live policy. A guard that an option
// set at the seal stays as it was set.
func WithLivePolicy(p *LivePolicy) Option {
	return func(c *config) error {
		if p == nil || p.Current() == nil {
			return errors.New("WithLivePolicy needs a policy from OpenPolicy")
		}
		c.settings.Live = p
		return nil
	}
}

// current returns the settings for one call.
func (c *config) current() engine.Settings {
	settings := c.settings
	if settings.Live != nil && !settings.SealedPolicy {
		settings.Policy = settings.Live.Current()
		if settings.Choice.Edits != nil {
			// An option that the file has since come to forbid is left out.
			settings.Policy, _ = settings.Choice.Refine(settings.Policy)
		}
	}
	return settings
}

// defaultLedgers holds the default ledger at each path, so that clients share it
// however many are built. None is ever closed.
var defaultLedgers sync.Map

// defaultLedger chooses the path now, and opens the file on first use.
func defaultLedger() func() (*ledgerfile.Ledger, error) {
	path, pathErr := ledgerfile.DefaultPath()
	if pathErr == nil && !strings.Contains(path, "://") { // Open refuses a URL.
		path, pathErr = filepath.Abs(path)
	}
	return func() (l *ledgerfile.Ledger, err error) {
		if known, ok := defaultLedgers.Load(path); ok {
			return known.(*ledgerfile.Ledger), nil
		}
		if err = pathErr; err == nil {
			l, err = ledgerfile.Open(path)
		}
		if err != nil {
			return nil, fmt.Errorf("%w (to use another ledger, set BSKYGUARD_LEDGER to a writable path or pass guardedxrpc.WithLedger)", err)
		}
		known, lost := defaultLedgers.LoadOrStore(path, l)
		if lost {
			_ = l.Close() // Another call opened it first.
		}
		return known.(*ledgerfile.Ledger), nil
	}
}

// engine returns the engine for one call, or why nothing may be sent.
func (c *config) engine(p lookup.Platform) (*engine.Engine, error) {
	if c.invalid != nil {
		return nil, c.invalid
	}
	l, err := c.ledger()
	if err == nil {
		err = (*ledger.Store)(l).Opened()
	}
	return &engine.Engine{Settings: c.current(), Ledger: (*ledger.Store)(l), Platform: p, Cache: &c.cache, KeptRules: &c.keptRules}, engine.Unavailable(err)
}
