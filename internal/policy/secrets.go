package policy

import (
	"time"

	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/internal/secret"
)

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
	for _, r := range p.At(now).rules {
		if g, ok := r.Guard.(guards.Secret); ok && r.mode == Refuse {
			return secret.NewFinder(g.Keys, p.credentials)
		}
	}
	return nil
}
