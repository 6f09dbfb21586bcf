package policy

import (
	"fmt"
	"strings"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/internal/houserules"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// Describe returns p as it stands at now, in sentences for an agent that is about to
// draft. It gives no rule's words, pattern or accounts, which an agent could write round.
func (p *Policy) Describe(now time.Time) []string {
	rules := p.house.set.Rules()
	approval := map[Approval]string{
		ApproveNone:      "a write needs no approval.",
		ApproveAddressed: "a message, or a post that answers, mentions or quotes someone else, waits for the owner's approval.",
		ApproveAll:       "every write waits for the owner's approval.",
	}
	var lines []string
	switch {
	case p.AlwaysAsks:
		lines = append(lines, "Approval: "+approval[ApproveAll])
	case len(rules) > 0:
		lines = append(lines, "Approval: of the rules that match a write, the strictest decides. Where none does, "+approval[p.Approval])
	default:
		lines = append(lines, "Approval: "+approval[p.Approval])
	}
	if p.QuietHours != (houserules.QuietHours{}) {
		lines = append(lines, fmt.Sprintf("Quiet hours: what would go out during %s (%s) is scheduled for their end.", p.QuietHours, p.Timezone))
	}
	for _, r := range rules {
		lines = append(lines, plain.Line(describeRule(r)))
	}
	verbs := map[Mode]string{Refuse: "refuses", Ask: "holds for the owner"}
	for _, r := range p.At(now).rules {
		if verb := verbs[r.mode]; verb != "" {
			lines = append(lines, fmt.Sprintf("Guard %q %s %s.", r.name, verb, describeGuard(r.Guard)))
		}
	}
	return lines
}

func describeRule(r houserules.Rule) string {
	then := map[houserules.Verdict]string{
		houserules.Send: "needs no approval", houserules.Delay: "is delayed by " + plain.Duration(r.After),
		houserules.Ask: "waits for the owner", houserules.Refuse: "is refused",
	}
	s := fmt.Sprintf("Rule %q: a write %s", r.Name, then[r.Then])
	if when := describeConditions(r.When); when != "" {
		s += " if it " + when
	}
	if unless := describeConditions(r.Unless); unless != "" {
		s += ", unless it " + unless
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

// describeGuard says what g objects to.
func describeGuard(g batchctx.Guard) string {
	switch g := g.(type) {
	case guards.WellFormed:
		return "what the platform would reject, such as a post of over 300 graphemes"
	case guards.LengthSpread:
		return fmt.Sprintf("three answers in a row that are all over %d graphemes and about as long as each other", g.Floor)
	case guards.Opening:
		return "three answers in a row that open with the same words"
	case guards.Closing:
		return "three answers in a row that close with the same words"
	case guards.KnownBot:
		return "a write that reaches a bot"
	case guards.Repost:
		if g.Rule == nil {
			return fmt.Sprintf("a repost of anything but %s", g.Allow)
		}
	case guards.Reach:
		return "a reply or a quote that a gate or a block would hide"
	case guards.Loop:
		return fmt.Sprintf("more than %d answers to one person in an hour", g.Max)
	case guards.OptOut:
		return "a write that reaches someone who asked to be left alone"
	case guards.Secret:
		return "a password, token or key"
	case guards.NearCap:
		return "an answer that fills nine tenths of its limit"
	case guards.StockOpening:
		return "an answer that opens with a stock phrase"
	case guards.ClosingQuestion:
		return "an answer that ends on a question"
	case guards.AltText:
		return "an image or a video with no alt text"
	case guards.Repeat:
		return "the same post, or the same answer in one place, twice within " + plain.Duration(g.Window)
	case guards.Debris:
		return "reasoning tags, NO_REPLY, an error message, a JSON wrapper or an unfilled template"
	case guards.Slip:
		return "a preamble, HTML or Markdown, or a URL that is no link"
	case guards.SameLink:
		return "a link that is posted again within the hour, with almost the same text"
	case guards.Rate:
		return fmt.Sprintf("more than %d posts, %d messages, %d likes, %d follows, %d reposts, %d mentions or %d deletes in an hour",
			g.Posts, g.Messages, g.Likes, g.Follows, g.Reposts, g.Mentions, g.Deletes)
	case guards.ProfileLoss:
		return "a change of the profile that drops its name, description, avatar or banner"
	case guards.BotLabel:
		return "a write while the account does not label itself a bot"
	case guards.OncePerParent:
		return "a second reply to one post"
	case guards.OptIn:
		return "a reply, like or repost where the author did not tag or answer the account"
	}
	return "what the owner's own code objects to"
}
