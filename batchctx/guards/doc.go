// Package guards holds the built-in guards and lints.
//
// A guard either refuses a write or only observes, which records its findings and
// stops nothing. A lint is a guard that observes. By default the guards in
// [Defaults] refuse, [OptIn] is off, and the rest observe. A
// client's policy file or its options can change that.
//
// The zero value of each type is ready to use. To change a threshold, give the
// client a value with that field set:
//
//	guardedxrpc.WithGuard(guards.Loop{Max: 10})
//
// Several guards apply only to addressed texts: replies to someone else, and
// direct messages. Length is always in graphemes.
package guards

import "github.com/bskyguard/bskyguard/batchctx"

// Defaults returns the guards that refuse by default.
func Defaults() []batchctx.Guard {
	return []batchctx.Guard{WellFormed{}, LengthSpread{}, Opening{}, Closing{}, KnownBot{}, Repost{}, Reach{}, Loop{}, OptOut{}, Secret{Keys: true}, Repeat{}, Debris{}, ProfileLoss{}}
}

// Lints returns the lints on how a post or a message is written. They are observed
// unless removed: their findings are recorded, and stop nothing.
func Lints() []batchctx.Guard {
	return []batchctx.Guard{NearCap{}, StockOpening{}, ClosingQuestion{}, AltText{}, Slip{}, SameLink{}}
}
