// Package guards holds the built-in guards and lints.
//
// A guarded client runs [Defaults] and observes [Lints] unless its options say
// otherwise. The zero value of each type is ready to use; to change a
// threshold, give the client a value with that field set:
//
//	guardedxrpc.WithGuard(guards.Loop{Max: 10})
//
// Several guards apply only to addressed texts: replies to someone else, and
// direct messages. Length is always in graphemes.
package guards

import "github.com/bskyguard/bskyguard/batchctx"

// Defaults returns the guards that are on unless removed.
func Defaults() []batchctx.Guard {
	return []batchctx.Guard{WellFormed{}, LengthSpread{}, Opening{}, Closing{}, KnownBot{}, Repost{}, Loop{}}
}

// Lints returns the guards that are observed unless removed: their findings
// are recorded, and stop nothing.
func Lints() []batchctx.Guard {
	return []batchctx.Guard{NearCap{}, StockOpening{}, ClosingQuestion{}}
}
