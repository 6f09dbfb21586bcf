package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/houserules"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// A table is a part of a policy as TOML or JSON decodes it. The file and the
// seal have the same shape, so one reader serves both.
type table = map[string]any

// A fault is what is wrong with the key at a path.
type fault struct {
	path []string
	err  error
}

// settings returns what each key at the top of a policy sets, apart from its
// guards. A new one needs a line here, and one in document if a seal records it.
func (p *Policy) settings() map[string]any {
	return map[string]any{
		"approval":    &p.Approval,
		"waiting":     &p.Waiting,
		"expiry":      &p.Expiry,
		"timezone":    &p.Timezone,
		"quiet-hours": &p.QuietHours,
		"services":    &p.Services,
		"max-waiting": &p.MaxWaiting,
	}
}

// read changes p as doc says.
func (p *Policy) read(doc table) []fault {
	faults := p.readKeys(doc)
	if faults == nil && p.Timezone == nil && p.QuietHours != (houserules.QuietHours{}) {
		return []fault{{[]string{"quiet-hours"}, errors.New(`it needs a line such as timezone = "Europe/London"`)}}
	}
	return faults
}

func (p *Policy) readKeys(doc table) []fault {
	settings := p.settings()
	return eachKey(doc, func(key string, value any) (faults []fault) {
		if key == "rule" {
			p.house, faults = readHouseRules(value)
			return faults
		}
		if to, ok := settings[key]; ok {
			return faultOf(decode(value, to))
		}
		if key != "guards" {
			if _, err := Find(key); err == nil {
				return faultOf(fmt.Errorf("a guard goes under [guards.%s]", key))
			}
			return faultOf(errors.New("there is no such key; " + plain.Suggest(key, append(slices.Sorted(maps.Keys(settings)), "rule", "guards"))))
		}
		return eachKey(value, func(key string, value any) []fault {
			b, err := Find(key)
			if err != nil {
				return faultOf(err)
			}
			return p.find(b.Guard.Name()).read(value)
		})
	})
}

func (r *rule) read(doc any) []fault {
	implied := r.mode
	r.mode = ""
	faults := eachKey(doc, func(key string, value any) []fault { return faultOf(r.set(key, value)) })
	if !r.until.IsZero() && implied == Refuse {
		implied = r.builtin.Lenient // A date alone puts the guard on trial, where that needs no reason.
	}
	r.mode = cmp.Or(r.mode, implied)
	r.written, r.reason = true, strings.TrimSpace(r.reason)
	switch {
	case faults != nil:
		return faults
	case r.mode == Ask && !r.builtin.mayAsk():
		return []fault{{[]string{"mode"}, errors.New(`what this guard finds must not be sent even with the owner's approval, so its mode cannot be "ask"`)}}
	case r.mode != Ask && r.mode.weakerThan(r.builtin.Lenient) && r.reason == "":
		return []fault{{[]string{"mode"}, fmt.Errorf(`%q is weaker than the default, %q, so it needs a line reason = "…"`, r.mode, r.builtin.Mode)}}
	case r.mode == Refuse && !r.until.IsZero():
		return []fault{{[]string{"until"}, errors.New(`the guard refuses already; until is for one whose mode is "observe" or "off"`)}}
	}
	return nil
}

func (r *rule) set(key string, value any) error {
	guard, settings := fields(r.Guard)
	switch setting, ok := settings[key]; {
	case key == "mode":
		return decode(value, &r.mode)
	case key == "reason":
		return decode(value, &r.reason)
	case key == "until":
		return decode(value, &r.until)
	case !ok:
		return errors.New("there is no such key; " + plain.Suggest(key, append([]string{"mode", "reason", "until"}, slices.Sorted(maps.Keys(settings))...)))
	default:
		if err := decode(value, setting.Addr().Interface()); err != nil {
			return err
		}
	}
	g := guard.Interface().(batchctx.Guard)
	if err := validate(g); err != nil {
		return err
	}
	r.Guard, r.base = g, g
	return nil
}

// eachKey reads the keys of a table, whatever their letter case.
func eachKey(doc any, read func(key string, value any) []fault) (faults []fault) {
	t, ok := doc.(table)
	if !ok {
		return faultOf(errors.New(`it must be a table, such as [guards.loop] with mode = "observe" on the next line`))
	}
	seen := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(t)) {
		if other, ok := seen[Key(key)]; ok {
			faults = append(faults, fault{[]string{key}, fmt.Errorf("it is also given as %q; keep one", other)})
			continue
		}
		seen[Key(key)] = key
		for _, f := range read(Key(key), t[key]) {
			faults = append(faults, fault{append([]string{key}, f.path...), f.err})
		}
	}
	return faults
}

func faultOf(err error) []fault {
	if err == nil {
		return nil
	}
	return []fault{{err: err}}
}

func (f fault) Error() string {
	return fmt.Sprintf("%.100s: %v", plain.Line(strings.Join(f.path, ".")), f.err)
}

// document returns what read needs to make p of the default, Go code apart.
func (p *Policy) document() table {
	doc, guards := table{}, table{}
	if p.Approval != ApproveNone {
		doc["approval"] = p.Approval
	}
	if p.Expiry != DefaultExpiry {
		doc["expiry"] = plain.Duration(p.Expiry)
	}
	if p.Timezone != nil {
		doc["timezone"] = p.Timezone.String()
	}
	if p.QuietHours != (houserules.QuietHours{}) {
		doc["quiet-hours"] = p.QuietHours.String()
	}
	for _, r := range p.rules {
		if r.builtin.Guard == nil {
			continue
		}
		t := table{}
		own, _ := r.changed()
		for key, setting := range own {
			t[key] = encode(setting)
		}
		if r.mode != r.builtin.Mode || !r.until.IsZero() {
			t["mode"] = r.mode
		}
		if r.reason != "" {
			t["reason"] = r.reason
		}
		if !r.until.IsZero() {
			t["until"] = r.until.Format(time.RFC3339Nano)
		}
		if len(t) > 0 {
			guards[Key(r.builtin.Guard.Name())], doc["guards"] = t, guards
		}
	}
	return doc
}
