package policy

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/bskyguard/bskyguard/internal/houserules"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// Describe returns p as it stands at now, in sentences for an agent that is about to
// draft. It gives no rule's words, pattern or accounts, which an agent could write round.
func (p *Policy) Describe(now time.Time) []string {
	approval := map[Approval]string{
		ApproveNone:      "a write needs no approval.",
		ApproveAddressed: "a message, or a post that answers, mentions or quotes someone else, waits for the owner's approval.",
		ApproveAll:       "every write waits for the owner's approval.",
	}[p.Approval]
	if p.rules.Rules != nil && !p.AlwaysAsks {
		approval = "of the rules that match a write, the strictest decides. Where none does, " + approval
	}
	lines := []string{"Approval: " + approval}
	if p.Timezone != nil {
		lines = append(lines, fmt.Sprintf("Time: the owner's zone is %s, where it is %s.", p.Timezone, now.In(p.Timezone).Format(time.RFC3339)))
	}
	if p.hasQuietHours() {
		lines = append(lines, fmt.Sprintf("Quiet hours: what would go out during %s (%s) is scheduled for their end.", p.QuietHours, p.Timezone))
	}
	for _, r := range p.rules.Rules {
		if !p.AlwaysAsks || r.Then == houserules.Ask || r.Then == houserules.Refuse {
			lines = append(lines, plain.Line(describeRule(r)))
		}
	}
	verbs := map[Mode]string{Refuse: "refuses", Ask: "holds for the owner"}
	for _, g := range p.At(now).guards {
		if verb := verbs[g.mode]; verb != "" {
			lines = append(lines, fmt.Sprintf("Guard %q %s %s.", g.name, verb, g.describe()))
		}
	}
	return lines
}

// outcomeOf says what becomes of a write that r matches, to the agent and to the owner.
func outcomeOf(r houserules.Rule) (forAgent, forOwner string) {
	switch r.Then {
	case houserules.Refuse:
		return "is refused", "does not allow it"
	case houserules.Ask:
		return "waits for the owner", "holds it"
	case houserules.Delay:
		return "is delayed by " + plain.Duration(r.After), "delays it by " + plain.Duration(r.After)
	default:
		return "needs no approval", "lets it go"
	}
}

func describeRule(r houserules.Rule) string {
	outcome, _ := outcomeOf(r)
	s := fmt.Sprintf("Rule %q: a write %s", r.Name, outcome)
	if when := describeConditions(r.When); when != "" {
		s += " if it " + when
	}
	if r.Unless != nil {
		s += ", unless it " + describeConditions(*r.Unless)
	}
	if r.Advice != "" {
		return s + ". Advice: " + r.Advice
	}
	return s + "."
}

func describeConditions(c houserules.Conditions) string {
	var all []string
	add := func(isSet bool, words string) {
		if isSet {
			all = append(all, words)
		}
	}
	add(c.Kinds != nil, "is a "+anyOf(c.Kinds))
	add(c.Collections != nil, "is in "+anyOf(c.Collections))
	add(c.Words != nil, "has certain words")
	add(c.Pattern != "", "matches a certain pattern")
	add(c.ParentWords != nil, "answers something that has certain words")
	add(c.LinksExcept != nil, "links anywhere but "+anyOf(c.LinksExcept))
	add(c.ShorterThan > 0, fmt.Sprintf("is shorter than %d graphemes", c.ShorterThan))
	add(c.LongerThan > 0, fmt.Sprintf("is longer than %d graphemes", c.LongerThan))
	add(c.Has != nil, "has any "+anyOf(c.Has))
	add(c.To != nil, "reaches certain accounts")
	add(c.Stranger != nil && *c.Stranger, "reaches someone whom the account has never written to")
	add(c.Stranger != nil && !*c.Stranger, "reaches only people whom the account has written to")
	return strings.Join(all, " and ")
}

func anyOf[T ~string](names []T) string {
	all := make([]string, len(names))
	for i, name := range names {
		all[i] = string(name)
	}
	return strings.Join(all, " or ")
}

// objections says what each built-in guard objects to. A word after a $ is one of its settings.
var objections = map[string]string{
	"well-formed":      "what the platform would reject, such as a post of over 300 graphemes",
	"length spread":    "three answers in a row that are all over $floor graphemes and about as long as each other",
	"opening":          "three answers in a row that open with the same words",
	"closing":          "three answers in a row that close with the same words",
	"known bot":        "a write that reaches a bot",
	"repost":           "a repost of $allow",
	"reach":            "a reply or a quote that a gate or a block would hide",
	"loop":             "more than $max answers to one person in an hour",
	"opt-out":          "a write that reaches someone who asked to be left alone",
	"secret":           "a password, token or key",
	"near cap":         "an answer that fills nine tenths of its limit",
	"stock opening":    "an answer that opens with a stock phrase",
	"closing question": "an answer that ends on a question",
	"alt text":         "an image or a video with no alt text",
	"repeat":           "the same post, or the same answer in one place, twice within $window",
	"debris":           "reasoning tags, NO_REPLY, an error message, a JSON wrapper or an unfilled template",
	"slip":             "a preamble, HTML or Markdown, or a URL that is no link",
	"same link":        "a link that is posted again within the hour, with almost the same text",
	"rate":             "more than $posts posts, $messages messages, $likes likes, $follows follows, $reposts reposts, $mentions mentions or $deletes deletes in an hour",
	"profile loss":     "a change of the profile that drops its name, description, avatar or banner",
	"bot label":        "a write while the account does not label itself a bot",
	"once per parent":  "a second reply to one post",
	"opt-in":           "a reply, like or repost where the author did not tag or answer the account",
}

// notRepostable says what each choice of the repost guard leaves out.
var notRepostable = map[string]string{
	"own-replies": "anything but a direct reply to one of the account's posts",
	"own-posts":   "anything but the account's own post or a direct reply to one",
	"any":         "a post that is gone or has changed",
}

func (g guard) describe() string {
	if g.isCode() {
		return "what the owner's own code objects to"
	}
	_, settings := fields(g.Guard)
	return os.Expand(objections[g.Name()], func(key string) string {
		value := fmt.Sprint(encode(settings[key]))
		return cmp.Or(notRepostable[value], value)
	})
}

// A Weakness is one way in which a policy lets more through than the default.
type Weakness struct {
	Guard  string
	What   string    // such as "is off", or "has floor 280, not 150"
	Reason string    // may be "" for a threshold
	Until  time.Time // when it ends by itself, if it does
}

// Weaker lists what p has weaker than the default, in the order of the guards.
func (p *Policy) Weaker() (all []Weakness) {
	modes := map[Mode]string{Ask: "only asks", Observe: "only observes", Off: "is off"}
	for _, g := range p.guards {
		if g.mode.weakerThan(g.builtin.Mode) {
			all = append(all, Weakness{g.name, modes[g.mode], g.reason, g.until})
		}
		// A guard that refuses is stronger than one that by default does not,
		// whatever its thresholds.
		if g.mode == Off || g.builtin.Guard == nil || g.builtin.Mode.weakerThan(g.mode) {
			continue
		}
		if g.isCode() {
			all = append(all, Weakness{Guard: g.name, What: "is decided by Go code", Reason: g.reason})
		}
		own, defaults := g.changed()
		for _, key := range slices.Sorted(maps.Keys(own)) {
			what := fmt.Sprintf("has %s %v", key, encode(own[key]))
			if !defaults[key].IsZero() {
				what += fmt.Sprintf(", not %v", encode(defaults[key]))
			}
			if isLooser(own[key], defaults[key]) {
				all = append(all, Weakness{Guard: g.name, What: what, Reason: g.reason})
			}
		}
	}
	return all
}
