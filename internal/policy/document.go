package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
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

func (f fault) Error() string {
	return fmt.Sprintf("%.100s: %v", plain.Line(strings.Join(f.path, ".")), f.err)
}

// faultAt returns err, if there is one, as the only fault.
func faultAt(err error, path ...string) []fault {
	if err == nil {
		return nil
	}
	return []fault{{path, err}}
}

// under returns faults with a step before each one's path.
func under(step string, faults []fault) []fault {
	for i := range faults {
		faults[i].path = append([]string{step}, faults[i].path...)
	}
	return faults
}

// keys says what each key of a table sets: a pointer that [decode] takes, or a reader.
type keys map[string]any

// A reader takes a value that needs more than decoding.
type reader = func(value any) []fault

// read sets what doc gives, whatever the letter case of its keys.
func (k keys) read(doc any) (faults []fault) {
	t, ok := doc.(table)
	if !ok {
		return faultAt(errors.New(`it must be a table, such as [guards.loop] with mode = "observe" on the next line`))
	}
	seen := map[string]string{}
	for _, typed := range slices.Sorted(maps.Keys(t)) {
		key := Key(typed)
		if other, ok := seen[key]; ok {
			faults = append(faults, fault{[]string{typed}, fmt.Errorf("it is also given as %.40q; keep one", other)})
		} else {
			faults = append(faults, under(typed, k.set(key, t[typed]))...)
		}
		seen[key] = typed
	}
	return faults
}

func (k keys) set(key string, value any) []fault {
	if read, ok := k[key].(reader); ok {
		return read(value)
	}
	if k[key] != nil {
		return faultAt(decode(value, k[key]))
	}
	if _, err := Find(key); err == nil {
		return faultAt(fmt.Errorf("a guard goes under [guards.%s]", key))
	}
	if new(Policy).keys()[key] != nil {
		return faultAt(errors.New("this key is for the whole policy, so it goes at the top of the file, above any line in brackets"))
	}
	return faultAt(errors.New("there is no such key; " + plain.Suggest(key, slices.Sorted(maps.Keys(k)))))
}

// keys returns those at the top of a policy. One that a seal records is also in [Policy.document].
func (p *Policy) keys() keys {
	byName := keys{}
	for i := range p.guards {
		byName[Key(p.guards[i].name)] = p.guards[i].read
	}
	return keys{
		"approval": &p.Approval, "waiting": &p.Waiting, "expiry": &p.Expiry, "max-waiting": &p.MaxWaiting,
		"timezone": &p.Timezone, "quiet-hours": &p.QuietHours,
		"services": p.readServices, "rule": p.rules.read, "guards": byName.read,
	}
}

// read changes p, which is the default, as doc says.
func (p *Policy) read(doc table) []fault {
	faults := p.keys().read(doc)
	if faults == nil && p.Timezone == nil && p.hasQuietHours() {
		return faultAt(errors.New(`it needs a line such as timezone = "Europe/London"`), "quiet-hours")
	}
	return faults
}

func (p *Policy) readServices(value any) []fault {
	if err := decode(value, &p.Services); err != nil {
		return faultAt(err)
	}
	for _, service := range p.Services {
		did, id, _ := strings.Cut(service, "#")
		if _, err := syntax.ParseDID(did); err != nil || id == "" || strings.ContainsAny(id, "# ") {
			return faultAt(fmt.Errorf(`%.100q is not a DID and a service's ID, such as "did:web:appview.example.com#bsky_appview"`, service))
		}
	}
	return nil
}

// read takes the table of a built-in guard.
func (g *guard) read(doc any) []fault {
	var mode Mode
	k := keys{"mode": &mode, "reason": &g.reason, "until": &g.until}
	_, settings := fields(g.Guard)
	for key := range settings {
		k[key] = func(value any) []fault { return faultAt(g.set(key, value)) }
	}
	if faults := k.read(doc); faults != nil {
		return faults
	}
	if !g.until.IsZero() && g.mode == Refuse {
		g.mode = g.builtin.Lenient // A date alone puts the guard on trial, where that needs no reason.
	}
	g.mode, g.reason, g.written = cmp.Or(mode, g.mode), strings.TrimSpace(g.reason), true
	switch {
	case g.mode == Ask && !g.builtin.mayAsk():
		return faultAt(errors.New(`what this guard finds must not be sent even with the owner's approval, so its mode cannot be "ask"`), "mode")
	case g.mode != Ask && g.mode.weakerThan(g.builtin.Lenient) && g.reason == "":
		return faultAt(fmt.Errorf(`%q is weaker than the default, %q, so it needs a line reason = "…"`, g.mode, g.builtin.Mode), "mode")
	case g.mode == Refuse && !g.until.IsZero():
		return faultAt(errors.New(`the guard refuses already; until is for one whose mode is "observe" or "off"`), "until")
	}
	return nil
}

// set changes one setting of a built-in guard, unless the guard would be invalid with it.
func (g *guard) set(key string, value any) error {
	copied, settings := fields(g.Guard)
	if err := decode(value, settings[key].Addr().Interface()); err != nil {
		return err
	}
	changed := copied.Interface().(batchctx.Guard)
	if err := validate(changed); err != nil {
		return err
	}
	g.Guard, g.base = changed, changed
	return nil
}

// readRules reads and compiles the [[rule]] tables. They count from 1 in a fault's path.
func readRules(tables []any) (set houserules.Set, faults []fault) {
	rules := make([]houserules.Rule, len(tables))
	for i := range rules {
		r := &rules[i]
		k := conditionKeys(&r.When)
		maps.Copy(k, keys{"name": &r.Name, "then": &r.Then, "after": &r.After, "advice": &r.Advice, "matches": &r.Matches, "passes": &r.Passes})
		k["unless"] = func(value any) []fault {
			r.Unless = new(houserules.Conditions)
			return conditionKeys(r.Unless).readFilled(value)
		}
		faults = append(faults, under(strconv.Itoa(i+1), k.readFilled(tables[i]))...)
	}
	if faults != nil {
		return set, faults
	}
	set, invalid := houserules.Compile(rules)
	for _, f := range invalid {
		faults = append(faults, under(strconv.Itoa(f.Rule+1), faultAt(f.Err, f.Key...))...)
	}
	return set, faults
}

func conditionKeys(c *houserules.Conditions) keys {
	return keys{
		"words": &c.Words, "pattern": &c.Pattern, "parent-words": &c.ParentWords, "links-except": &c.LinksExcept,
		"kinds": &c.Kinds, "collections": &c.Collections, "shorter-than": &c.ShorterThan, "longer-than": &c.LongerThan,
		"has": &c.Has, "to": &c.To, "stranger": &c.Stranger,
	}
}

// readFilled is read for a table in which nothing may be empty. An empty condition
// would be taken for none, and its rule would match more than it says.
func (k keys) readFilled(doc any) []fault {
	t, _ := doc.(table)
	if len(t) == 0 {
		return faultAt(errors.New(`it must be a table that is not empty, such as { has = ["link"] }`))
	}
	for _, key := range slices.Sorted(maps.Keys(t)) {
		if list, isList := t[key].([]any); t[key] == "" || isList && len(list) == 0 {
			return faultAt(errors.New("it is empty; fill it in, or remove the key"), key)
		}
	}
	return k.read(t)
}

// decode stores a value from TOML or JSON in the setting that to points
// at. A number must be positive, because a guard takes zero for its default.
func decode(value, to any) (err error) {
	text := fmt.Sprint(value)
	switch to := to.(type) {
	case *string:
		return as(value, to, "text in quotes")
	case *bool:
		return as(value, to, "true or false, without quotes")
	case **bool:
		*to = new(bool)
		return decode(value, *to)
	case *float64:
		if *to, err = strconv.ParseFloat(text, 64); err != nil || !(*to > 0) {
			return errors.New("it must be a number that is more than 0")
		}
	case *int:
		var n float64
		if decode(value, &n) != nil || n != math.Trunc(n) {
			return errors.New("it must be a whole number that is more than 0")
		}
		*to = int(min(n, math.MaxInt32))
	case *[]string:
		*to, err = list[string](value, func(s string) string { return s })
	case *[]batchctx.Kind:
		*to, err = list[batchctx.Kind](value, Key)
	case *[]houserules.Feature:
		*to, err = list[houserules.Feature](value, Key)
	case *time.Duration:
		*to, err = duration(text)
	case *time.Time:
		*to, err = date(value)
	case **time.Location:
		*to, err = timezone(strings.TrimSpace(text))
	case *houserules.QuietHours:
		*to, err = houserules.ParseQuietHours(text)
	case *houserules.Verdict:
		return oneOf(text, to, houserules.Send, houserules.Delay, houserules.Ask, houserules.Refuse)
	case *guards.Repostable:
		return oneOf(text, to, guards.RepliesToOwn, guards.OwnPosts, guards.AnyPost)
	case *Mode:
		return oneOf(text, to, Refuse, Ask, Observe, Off)
	case *Waiting:
		return oneOf(text, to, WaitingError, WaitingAccept)
	case *Approval:
		return oneOf(text, to, ApproveAll, ApproveAddressed, ApproveNone)
	default:
		return fmt.Errorf("a %T cannot be set by a policy", to)
	}
	return err
}

// encode returns a guard's setting in the form that decode takes.
func encode(setting reflect.Value) any {
	switch v := setting.Interface().(type) {
	case time.Duration:
		return plain.Duration(v)
	case float64:
		return min(v, math.MaxFloat64) // JSON has no infinity.
	default:
		return v
	}
}

func as[T any](value any, to *T, want string) error {
	v, ok := value.(T)
	if !ok {
		return errors.New("it must be " + want)
	}
	*to = v
	return nil
}

func oneOf[T ~string](text string, to *T, choices ...T) error {
	*to = T(Key(text))
	return plain.CheckChoice(*to, choices...)
}

// list reads a list of texts, each as spell writes it.
func list[T ~string](value any, spell func(string) string) ([]T, error) {
	entries, isList := value.([]any)
	all := []T{}
	for _, entry := range entries {
		if text, ok := entry.(string); ok {
			all = append(all, T(spell(text)))
		}
	}
	if !isList || len(all) < len(entries) {
		return nil, errors.New(`it must be a list of texts in quotes, such as ["one", "two"]`)
	}
	return all, nil
}

func duration(s string) (time.Duration, error) {
	s = strings.ToLower(strings.TrimSpace(s))
	d, err := time.ParseDuration(s)
	if days, ok := strings.CutSuffix(s, "d"); ok {
		var n uint64
		n, err = strconv.ParseUint(days, 10, 16)
		d = time.Duration(n) * 24 * time.Hour
	}
	if err != nil || d < time.Millisecond {
		return 0, errors.New(`it must be a length of time in quotes, such as "90m", "24h" or "7d"`)
	}
	return d, nil
}

// date takes a time with no zone as UTC, so that every process that shares the
// file ends a trial at the same moment.
func date(value any) (time.Time, error) {
	t, ok := value.(time.Time)
	for _, layout := range []string{time.DateOnly, time.RFC3339, "2006-01-02T15:04:05"} {
		if parsed, err := time.Parse(layout, fmt.Sprint(value)); err == nil {
			t, ok = parsed, true
		}
	}
	// An offset can move a time into a year that a seal could not record.
	if t = t.UTC(); !ok || t.Year() < 0 || t.Year() > 9999 {
		return time.Time{}, errors.New("it must be a date, such as 2027-02-01")
	}
	return t, nil
}

// timezone takes only a zone's name, so that every process that shares the file
// reads its times alike.
func timezone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" {
		return nil, fmt.Errorf(`%.40q is not a zone that this machine knows; write its name exactly, as in "Europe/London" or "UTC"`, name)
	}
	return zone, nil
}
