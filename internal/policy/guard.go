package policy

import (
	"fmt"
	"maps"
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

var hyphens = strings.NewReplacer(" ", "-", "_", "-")

// Key is how a flag or a file spells a guard's name: known-bot for "known bot".
func Key(name string) string { return strings.ToLower(hyphens.Replace(strings.TrimSpace(name))) }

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

// A guard is a [batchctx.Guard] and what a policy says about it.
type guard struct {
	batchctx.Guard
	name   string // the Guard's, unless a user's has taken that
	mode   Mode
	reason string    // why it was taken out of force
	until  time.Time // from when it refuses, if it is on trial

	// These are zero for a guard that only the user has.
	builtin Builtin
	base    batchctx.Guard // with the fields that a file or a seal set
	written bool           // a file or a seal speaks of it
}

func (g guard) isBuiltin() bool {
	return g.builtin.Guard != nil && typeOf(g.Guard) == typeOf(g.builtin.Guard)
}

// isCode reports whether g runs code of the user's, which data can only name.
func (g guard) isCode() bool {
	repost, ok := g.Guard.(guards.Repost)
	return !g.isBuiltin() || ok && repost.Rule != nil
}

func (g guard) mayObserveWithoutReason() bool {
	return g.isBuiltin() && !g.written && g.builtin.Mode == Refuse && g.builtin.Lenient != Refuse
}

func (g guard) needs() batchctx.Need {
	if declared, ok := g.Guard.(interface{ Needs() batchctx.Need }); ok {
		return declared.Needs()
	}
	if g.isCode() {
		return batchctx.NeedParents | batchctx.NeedReposted | batchctx.NeedBots | batchctx.NeedAncestors
	}
	return g.builtin.Needs
}

// validate reports a negative setting of a built-in guard, or what any guard's Validate does.
func validate(g batchctx.Guard) error {
	if typeOf(g).PkgPath() == reflect.TypeFor[guards.Loop]().PkgPath() {
		for field, value := range reflect.Indirect(reflect.ValueOf(g)).Fields() {
			if value.CanInt() && value.Int() < 0 {
				return fmt.Errorf("its %s is negative", field.Name)
			}
		}
	}
	if v, ok := g.(interface{ Validate() error }); ok {
		return v.Validate()
	}
	return nil
}

func typeOf(g batchctx.Guard) reflect.Type { return reflect.Indirect(reflect.ValueOf(g)).Type() }

// fields returns a copy of a built-in guard, and its settings by key. Setting
// one changes the copy. A field that holds a function is code, not a setting.
func fields(g batchctx.Guard) (copied reflect.Value, byKey map[string]reflect.Value) {
	copied, byKey = reflect.New(typeOf(g)).Elem(), map[string]reflect.Value{}
	copied.Set(reflect.Indirect(reflect.ValueOf(g)))
	for field, value := range copied.Fields() {
		if field.IsExported() && value.Kind() != reflect.Func {
			byKey[strings.ToLower(field.Name)] = value
		}
	}
	return copied, byKey
}

// merged returns g with other's value in each setting for which takes is true.
func merged(g, other batchctx.Guard, takes func(own, other reflect.Value) bool) batchctx.Guard {
	copied, own := fields(g)
	_, others := fields(other)
	for key, value := range own {
		if takes(value, others[key]) {
			value.Set(others[key])
		}
	}
	return copied.Interface().(batchctx.Guard)
}

func filledFrom(g, base batchctx.Guard) batchctx.Guard {
	return merged(g, base, func(own, _ reflect.Value) bool { return own.IsZero() })
}

// changed returns the settings of a built-in guard that are not at their
// defaults, and the defaults.
func (g guard) changed() (own, defaults map[string]reflect.Value) {
	if !g.isBuiltin() {
		return nil, nil
	}
	_, own = fields(g.Guard)
	_, defaults = fields(g.builtin.Guard)
	maps.DeleteFunc(own, func(key string, value reflect.Value) bool {
		return reflect.DeepEqual(value.Interface(), defaults[key].Interface())
	})
	return own, defaults
}

// isLooser goes by the setting's type, so a new guard's fields must follow suit: a
// number is a limit, a duration is how far back the guard looks, a bool turns on
// a further check, and any other setting has its strictest value as its default.
func isLooser(setting, than reflect.Value) bool {
	switch v := setting.Interface().(type) {
	case int:
		return int64(v) > than.Int()
	case float64:
		return v > than.Float()
	case time.Duration:
		return int64(v) < than.Int()
	case bool:
		return !v
	}
	return true
}
