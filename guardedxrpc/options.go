package guardedxrpc

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// An Option configures a guard when it is constructed. Options apply in order.
// If one is invalid, reads still pass and every write is refused with its error.
type Option func(*config) error

type config struct {
	ledger        func() (*ledgerfile.Ledger, error)
	policy        *policy.Policy
	autoSeal      bool
	approval      bool
	allowed       map[string]bool // by lower-case NSID
	expiry        time.Duration
	hourly, daily int
	retries       int
	retryWait     time.Duration
	log           *slog.Logger

	invalid error
}

func newConfig(opts []Option) config {
	c := config{
		ledger: defaultLedger(), policy: policy.Default(), allowed: map[string]bool{},
		expiry: time.Hour, hourly: 5000, daily: 35000,
		retries: 3, retryWait: 250 * time.Millisecond,
		log: slog.New(slog.DiscardHandler),
	}
	var faults []batchctx.Violation
	for _, opt := range append(opts[:len(opts):len(opts)], consistent) {
		err := errors.New("an option is nil")
		if opt != nil {
			err = opt(&c)
		}
		if err != nil {
			faults = append(faults, batchctx.Violation{Guard: ruleOptions, Message: err.Error()})
		}
	}
	if faults != nil {
		c.invalid = &RefusedError{Violations: faults}
	}
	return c
}

func consistent(c *config) error {
	if c.autoSeal && c.approval {
		return errors.New("AutoSeal and RequireApproval cannot be combined: a batch sealed in the transport has nobody to wait for it")
	}
	return nil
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

// RequireApproval refuses each item until [ledgerfile.Ledger.Approve] approves
// it. It cannot be combined with [AutoSeal].
func RequireApproval() Option {
	return func(c *config) error { c.approval = true; return nil }
}

// WithGuard puts a guard in force. A built-in one replaces its default, which
// is how a threshold is set or a lint is made to refuse. If g has a method
// Validate() error, an error from it makes the option invalid.
func WithGuard(g batchctx.Guard) Option {
	return func(c *config) error { return c.policy.Add(g, false) }
}

// Observe adds a lint: a guard whose findings are recorded and stop nothing. To
// observe a guard that is in force, remove it with [WithoutGuard] first.
func Observe(g batchctx.Guard) Option {
	return func(c *config) error { return c.policy.Add(g, true) }
}

// WithoutGuard removes the guard or lint with a name. The reason must not be
// blank, and is recorded with every batch.
func WithoutGuard(name, reason string) Option {
	return func(c *config) error { return c.policy.Remove(name, reason) }
}

// AllowProcedure lets a procedure that the guard does not read pass unchecked
// and unrecorded. The procedures that write records and messages cannot be
// allowed.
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
	return func(c *config) error {
		if d < time.Millisecond {
			return fmt.Errorf("WithExpiry(%v): it must be at least 1ms", d)
		}
		c.expiry = d
		return nil
	}
}

// WithWriteLimits sets the write points that an account may spend in an hour
// and in a day. The defaults are Bluesky's, 5,000 and 35,000. For a server with
// no limits, pass [math.MaxInt].
func WithWriteLimits(hourly, daily int) Option {
	return func(c *config) error {
		if hourly <= 0 || daily <= 0 {
			return fmt.Errorf("WithWriteLimits(%d, %d): both must be positive", hourly, daily)
		}
		c.hourly, c.daily = hourly, daily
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
		c.retries, c.retryWait = n, wait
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
		c.log = log
		return nil
	}
}
