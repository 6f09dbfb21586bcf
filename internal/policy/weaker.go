package policy

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"
)

// A Weakness is one way in which a policy lets more through than the default.
type Weakness struct {
	Guard  string
	What   string    // such as "is off", or "has floor 280, not 150"
	Reason string    // may be "" for a threshold
	Until  time.Time // when it ends by itself, if it does
}

// Weaker lists what p has weaker than the default, in the order of the guards.
func (p *Policy) Weaker() (all []Weakness) {
	for _, r := range p.rules {
		add := func(what string, until time.Time) { all = append(all, Weakness{r.name, what, r.reason, until}) }
		switch {
		case !r.mode.weakerThan(r.builtin.Mode):
		case r.mode == Ask:
			add("only asks", r.until)
		case r.mode == Off:
			add("is off", r.until)
		default:
			add("only observes", r.until)
		}
		// A guard that refuses is stronger than one that by default does not,
		// whatever its thresholds.
		if r.mode == Off || r.builtin.Guard == nil || r.builtin.Mode.weakerThan(r.mode) {
			continue
		}
		if r.isCode() {
			add("is decided by Go code", time.Time{})
		}
		own, defaults := r.changed()
		for _, key := range slices.Sorted(maps.Keys(own)) {
			switch {
			case !looser(own[key], defaults[key]):
			case defaults[key].IsZero():
				add(fmt.Sprintf("has %s %v", key, encode(own[key])), time.Time{})
			default:
				add(fmt.Sprintf("has %s %v, not %v", key, encode(own[key]), encode(defaults[key])), time.Time{})
			}
		}
	}
	return all
}

// looser goes by the setting's type, so a new guard's fields must follow suit: a
// number is a limit, a duration is how far back the guard looks, a bool turns on
// a further check, and any other setting has its strictest value as its default.
func looser(setting, byDefault reflect.Value) bool {
	switch v := setting.Interface().(type) {
	case int:
		return int64(v) > byDefault.Int()
	case float64:
		return v > byDefault.Float()
	case time.Duration:
		return int64(v) < byDefault.Int()
	case bool:
		return !v
	}
	return true
}
