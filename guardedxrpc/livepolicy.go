package guardedxrpc

import (
	"errors"

	"github.com/bskyguard/bskyguard/internal/engine"
	"github.com/bskyguard/bskyguard/internal/policy"
)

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
// last read. The file is the whole policy, so no option can refine it.
//
// Beside [WithSealedPolicy], it only makes a batch's recorded policy stricter,
// and only if that batch was also sealed under a live policy.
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
func (c *config) current() *engine.Settings {
	if c.settings.Live == nil || c.settings.SealedPolicy {
		return &c.settings
	}
	settings := c.settings
	settings.Policy = settings.Live.Current()
	return &settings
}
