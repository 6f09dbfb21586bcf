package guards

import (
	"fmt"

	"github.com/bskyguard/bskyguard/batchctx"
)

// OptOut refuses a write that reaches someone who asked to be left alone: one that
// speaks to them, notifies them, puts them on a list, or goes into a thread which
// they began. Nothing on an item excuses it.
type OptOut struct{ _ struct{} }

// Name returns "opt-out".
func (OptOut) Name() string { return "opt-out" }

// Check implements [batchctx.Guard].
func (OptOut) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		optOuts, err := facts.OptOuts(w)
		for _, o := range optOuts {
			r.RefuseWith(*finding(fmt.Sprintf("%s reaches %s, who asked to be left alone (%q); drop it", w, o.DID, o.Reason),
				"It would reach ", o.DID, ", who asked to be left alone. If they have changed their mind, lift their opt-out."), w)
		}
		switch {
		case len(optOuts) > 0:
		case err != nil:
			r.Fail(w, err)
		case w.Kind != batchctx.KindDelete && w.Kind != batchctx.KindRecord:
			r.Pass(w)
		}
	}
	return r
}
