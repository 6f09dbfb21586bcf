package policy

import (
	"cmp"
	"errors"
	"sync"
)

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
	p := cmp.Or(c.File, base).Clone()
	var errs []error
	for _, edit := range c.Edits {
		errs = append(errs, edit(p))
	}
	p.recorded = sync.OnceValue(p.record)
	return p, errors.Join(errs...)
}
