package policy

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// A Mode says what comes of a guard's findings.
type Mode string

// The modes, weakest first.
const (
	Off     Mode = "off"
	Observe Mode = "observe"
	Ask     Mode = "ask" // its findings hold a draft for the owner
	Refuse  Mode = "refuse"
)

func (m Mode) weakerThan(other Mode) bool {
	order := []Mode{Off, Observe, Ask, Refuse}
	return slices.Index(order, m) < slices.Index(order, other)
}

// A Builtin is one line of the table of built-in guards.
type Builtin struct {
	// Guard has every field at its default. Its exported fields are its
	// settings, and a policy names them in lower case.
	Guard batchctx.Guard
	Mode  Mode
	// Lenient is the weakest mode that a policy may choose without giving a reason.
	// It can never be made stricter, or a policy that a user has stored would not load.
	Lenient Mode
	// Needs is here and not a method of the guard, because a user's guard
	// that embeds a built-in one would inherit the method and lose facts.
	Needs batchctx.Need
}

// Builtins returns the built-in guards, in the order that they run.
func Builtins() []Builtin {
	return []Builtin{
		{guards.WellFormed{}, Refuse, Refuse, batchctx.NeedParents},
		{guards.LengthSpread{Floor: 150, Ratio: 2, Window: time.Hour}, Refuse, Refuse, 0},
		{guards.Opening{}, Refuse, Refuse, 0},
		{guards.Closing{}, Refuse, Refuse, 0},
		{guards.KnownBot{}, Refuse, Refuse, batchctx.NeedBots},
		{guards.Repost{Allow: guards.RepliesToOwn}, Refuse, Refuse, batchctx.NeedReposted},
		{guards.Reach{}, Refuse, Refuse, batchctx.NeedBarriers},
		{guards.Loop{Max: 30}, Refuse, Refuse, 0},
		{guards.OptOut{}, Refuse, Refuse, batchctx.NeedAncestors},
		{guards.Secret{Keys: true}, Refuse, Refuse, 0},
		{guards.NearCap{}, Observe, Observe, 0},
		{guards.StockOpening{}, Observe, Observe, 0},
		{guards.ClosingQuestion{}, Observe, Observe, 0},
		{guards.AltText{}, Observe, Observe, 0},
		{guards.Repeat{Window: 20 * time.Hour}, Refuse, Observe, 0},
		{guards.Debris{}, Refuse, Observe, 0},
		{guards.Slip{}, Observe, Observe, batchctx.NeedProfile},
		{guards.SameLink{}, Observe, Observe, 0},
		{guards.Rate{Posts: 60, Likes: 120, Follows: 100, Reposts: 30, Messages: 60, Mentions: 60, Deletes: 120}, Observe, Observe, 0},
		{guards.ProfileLoss{}, Refuse, Observe, batchctx.NeedProfile},
		{guards.BotLabel{}, Observe, Observe, batchctx.NeedOwnLabel},
		{guards.OncePerParent{}, Observe, Off, 0},
		{guards.OptIn{}, Off, Off, batchctx.NeedParents | batchctx.NeedReposted | batchctx.NeedLiked},
	}
}

// mayAsk reports whether the owner's approval could make right what the guard finds.
func (b Builtin) mayAsk() bool {
	switch b.Guard.(type) {
	case guards.OptOut, guards.Secret, guards.Reach, guards.WellFormed:
		return false
	}
	return true
}

// Zero returns the guard with no field set, which [Policy.Add] fills from a file.
func (b Builtin) Zero() batchctx.Guard {
	return reflect.Zero(typeOf(b.Guard)).Interface().(batchctx.Guard)
}

// Key is how a flag or a file spells a guard's name: known-bot for "known bot".
func Key(name string) string {
	return strings.ToLower(strings.NewReplacer(" ", "-", "_", "-").Replace(strings.TrimSpace(name)))
}

// Find returns the built-in guard with a name, however [Key] would spell it.
func Find(name string) (Builtin, error) {
	var keys []string
	for _, b := range Builtins() {
		if Key(b.Guard.Name()) == Key(name) {
			return b, nil
		}
		keys = append(keys, Key(b.Guard.Name()))
	}
	slices.Sort(keys)
	return Builtin{}, fmt.Errorf("there is no guard %.40q; %s", name, plain.Suggest(Key(name), keys))
}
