package policy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/internal/houserules"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// houseRules are the [[rule]] tables of a policy. They can hold thousands of words,
// so a seal records only their ID, and the ledger keeps their record once.
type houseRules struct {
	id     string          // a hash of record; "" if there are no rules
	record jsontext.Value  // the tables as JSON, without their examples
	set    *houserules.Set // nil, like record, in a restored policy until they are loaded
}

// RulesNote begins the name under which the ledger keeps a set of house rules. Their ID ends it.
const RulesNote = "rules/"

// HouseRules returns the policy's rules, or nil if it has none. It fails for a
// restored policy whose rules [Policy.LoadHouseRules] has yet to load.
func (p *Policy) HouseRules() (*houserules.Set, error) {
	if p.house.id != "" && p.house.set == nil {
		return nil, errors.New("the house rules that the batch was sealed under have not been loaded")
	}
	return p.house.set, nil
}

// HouseRulesRecord returns what the ledger must keep, under id, for any seal that
// records p. id is "" if p has no rules.
func (p *Policy) HouseRulesRecord() (id string, record jsontext.Value) {
	return p.house.id, p.house.record
}

// LoadHouseRules completes a policy from [Restore]. It calls load, for what
// [Policy.HouseRulesRecord] returned, only if the policy lacks its rules.
func (p *Policy) LoadHouseRules(load func(id string) (jsontext.Value, error)) error {
	if _, lacking := p.HouseRules(); lacking == nil {
		return nil
	}
	record, err := load(p.house.id)
	if err != nil {
		return fmt.Errorf("the recorded house rules cannot be read: %w", err)
	}
	var tables any
	if idOf(record) != p.house.id || json.Unmarshal(record, &tables) != nil {
		return errors.New("the recorded house rules are missing or damaged")
	}
	loaded, faults := readHouseRules(tables)
	if faults != nil {
		return fmt.Errorf("the recorded house rules cannot be read, and may be a newer release's: %w", faults[0])
	}
	p.house.set, p.house.record = loaded.set, record
	return nil
}

// MayHold reports whether p can keep a write that it allows from going out at once.
func (p *Policy) MayHold() bool {
	asks := func(r rule) bool { return r.mode == Ask }
	return p.Approval != ApproveNone || slices.ContainsFunc(p.rules, asks) || p.QuietHours != houserules.QuietHours{} || p.house.set.MayHold()
}

func idOf(record []byte) string { return fmt.Sprintf("%x", sha256.Sum256(record)) }

func readHouseRules(value any) (houseRules, []fault) {
	tables, ok := value.([]any)
	if !ok {
		return houseRules{}, faultOf(errors.New("each rule starts with a line [[rule]], in double brackets"))
	}
	rules := make([]houserules.Rule, len(tables))
	var faults []fault
	for i, t := range tables {
		for _, f := range readSettings(t, ruleSettings(&rules[i])) {
			faults = append(faults, fault{append([]string{strconv.Itoa(i + 1)}, f.path...), f.err})
		}
	}
	if faults != nil {
		return houseRules{}, faults
	}
	set, invalid := houserules.Compile(rules)
	for _, f := range invalid {
		faults = append(faults, fault{append([]string{strconv.Itoa(f.Rule + 1)}, f.Key...), f.Err})
	}
	if set == nil {
		return houseRules{}, faults
	}
	var recorded []table
	for _, r := range rules {
		r.Matches, r.Passes = nil, nil
		recorded = append(recorded, tableOf(ruleSettings(&r)))
	}
	record, err := json.Marshal(recorded, json.Deterministic(true))
	return houseRules{idOf(record), record, set}, faultOf(err)
}

// ruleSettings returns what each key of a rule's table sets.
func ruleSettings(r *houserules.Rule) map[string]any {
	settings := conditionSettings(&r.When)
	maps.Copy(settings, map[string]any{
		"name": &r.Name, "unless": &r.Unless, "then": &r.Then, "after": &r.After,
		"advice": &r.Advice, "matches": &r.Matches, "passes": &r.Passes,
	})
	return settings
}

func conditionSettings(c *houserules.Conditions) map[string]any {
	return map[string]any{
		"words": &c.Words, "pattern": &c.Pattern, "parent-words": &c.ParentWords, "links-except": &c.LinksExcept,
		"kinds": &c.Kinds, "collections": &c.Collections, "shorter-than": &c.ShorterThan, "longer-than": &c.LongerThan,
		"has": &c.Has, "to": &c.To, "stranger": &c.Stranger,
	}
}

// readSettings reads a rule's table, or its unless.
func readSettings(doc any, settings map[string]any) []fault {
	if t, ok := doc.(table); !ok || len(t) == 0 {
		return faultOf(errors.New(`it must be a table that is not empty, such as { has = ["link"] }`))
	}
	return eachKey(doc, func(key string, value any) []fault {
		switch to := settings[key].(type) {
		case nil:
			return faultOf(unknownRuleKey(key, settings))
		case *houserules.Conditions:
			return readSettings(value, conditionSettings(to))
		default:
			// An empty condition would be taken for none, and the rule would match more than it says.
			if list, isList := value.([]any); value == "" || isList && len(list) == 0 {
				return faultOf(errors.New("it is empty; fill it in, or remove the key"))
			}
			return faultOf(decode(value, to))
		}
	})
}

func unknownRuleKey(key string, settings map[string]any) error {
	if _, atTop := new(Policy).settings()[key]; atTop {
		return errors.New("this key is for the whole policy, so it goes at the top of the file, above any line in brackets")
	}
	return errors.New("there is no such key; " + plain.Suggest(key, slices.Sorted(maps.Keys(settings))))
}

// tableOf returns the settings that are not zero, as readSettings takes them.
func tableOf(settings map[string]any) table {
	t := table{}
	for key, to := range settings {
		setting := reflect.ValueOf(to).Elem()
		if setting.IsZero() {
			continue
		}
		if unless, ok := to.(*houserules.Conditions); ok {
			t[key] = tableOf(conditionSettings(unless))
		} else {
			t[key] = encode(setting)
		}
	}
	return t
}

// timezone takes only a zone's name, so that every process that shares the file
// reads its times alike.
func timezone(name string) (*time.Location, error) {
	name = strings.TrimSpace(name)
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" {
		return nil, fmt.Errorf(`%.40q is not a zone that this machine knows; write its name exactly, as in "Europe/London" or "UTC"`, name)
	}
	return zone, nil
}
