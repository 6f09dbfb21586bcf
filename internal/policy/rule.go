package policy

import (
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
)

// A rule is a guard and what a policy says about it.
type rule struct {
	batchctx.Guard
	name   string // the guard's, unless a user's guard has taken that
	mode   Mode
	reason string    // why it was taken out of force
	until  time.Time // from when it refuses, if it is on trial

	// These are zero for a guard that only the user has.
	builtin Builtin
	base    batchctx.Guard // with the fields that a file or a seal set
	written bool           // a file or a seal speaks of it
}

func (r rule) isBuiltin() bool {
	return r.builtin.Guard != nil && typeOf(r.Guard) == typeOf(r.builtin.Guard)
}

// isCode reports whether r runs code of the user's, which data can only name.
func (r rule) isCode() bool {
	repost, ok := r.Guard.(guards.Repost)
	return !r.isBuiltin() || ok && repost.Rule != nil
}

// removed reports whether r's reason is for a removal. A file may also give one
// for a threshold, or for making a guard stricter.
func (r rule) removed() bool {
	return r.reason != "" && (!r.written || r.mode.weakerThan(r.builtin.Mode))
}

// mayOnlyObserve reports whether r refuses by default alone, and needs no reason to observe.
func (r rule) mayOnlyObserve() bool {
	return r.isBuiltin() && !r.written && r.builtin.Lenient != Refuse && r.builtin.Mode == Refuse
}

func (r rule) needs() batchctx.Need {
	if declared, ok := r.Guard.(interface{ Needs() batchctx.Need }); ok {
		return declared.Needs()
	}
	if r.isCode() {
		return batchctx.NeedParents | batchctx.NeedReposted | batchctx.NeedBots | batchctx.NeedAncestors
	}
	return r.builtin.Needs
}

func validate(g batchctx.Guard) error {
	if v, ok := g.(interface{ Validate() error }); ok {
		return v.Validate()
	}
	return nil
}
