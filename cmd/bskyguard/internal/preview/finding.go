package preview

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/policy"
)

const (
	maxFindings = 12
	maxPhrases  = 24
)

// A Finding is what a guard said, in the owner's words.
type Finding struct {
	Guard   string
	IsRule  bool // it is a house rule's, whose words name the rule
	Phrases []Phrase
	Clears  time.Time // when the same draft would pass, if waiting helps
}

// A Phrase is a run of a finding. If it has a Person or a Post, show that in place
// of its Text.
type Phrase struct {
	Text   string
	Person *Person
	Post   *Post
}

// String returns the finding as one line, with handles and addresses.
func (f Finding) String() string {
	var line strings.Builder
	for _, p := range f.Phrases {
		switch {
		case p.Person != nil:
			line.WriteString(p.Person.String())
		case p.Post != nil && p.Post.URL() != "":
			line.WriteString(p.Post.URL())
		default:
			line.WriteString(p.Text)
		}
	}
	return line.String()
}

// PeopleIn returns the accounts that findings name, for [Source.Name].
func PeopleIn(findings []Finding) (people []*Person) {
	for _, f := range findings {
		for _, p := range f.Phrases {
			if p.Person != nil {
				people = append(people, p.Person)
			} else if p.Post != nil {
				people = append(people, &p.Post.Author)
			}
		}
	}
	return people
}

// Findings words violations for the owner.
func Findings(violations []batchctx.Violation) (all []Finding) {
	for _, v := range violations[:min(len(violations), maxFindings)] {
		wording := v.Owner
		if len(wording) == 0 {
			wording = reword(v)
		}
		f := Finding{Guard: Clip(v.Guard), Clears: v.Clears}
		f.IsRule = strings.HasPrefix(v.Guard, "rule ") && len(v.Owner) > 0
		for _, p := range wording[:min(len(wording), maxPhrases)] {
			phrase := Phrase{Text: Clip(p.Text), Post: ParsePost(p.Post.String())}
			if did, err := syntax.ParseDID(p.Account.String()); err == nil {
				phrase.Person = &Person{DID: did}
			}
			f.Phrases = append(f.Phrases, phrase)
		}
		all = append(all, f)
	}
	return all
}

var (
	identifier = regexp.MustCompile(`(at://)?did:[a-z]+:[\w.:%-]*\w(/[\w.-]+/[\w.:~-]*\w)?`)
	// A finding stands beside its draft, so it need not give the draft's number.
	itemHeading = regexp.MustCompile(`^[a-z]+ \d+: `)
	itemSubject = regexp.MustCompile(`^(item|post|reply|message|repost|like|follow|record|delete) \d+ `)
)

// libraryRules name the refusals that come from the library and not from a guard.
var libraryRules = []string{"seal", "item", "request", "write limits", "edit", "undo"}

// reword makes what it can of a violation that has only the model's wording: one of
// the library's own, one from a user's guard, or one that an earlier release recorded.
func reword(v batchctx.Violation) (wording batchctx.Wording) {
	message := Clip(v.Message)
	builtIn := slices.ContainsFunc(policy.Builtins(), func(b policy.Builtin) bool { return b.Guard.Name() == v.Guard })
	if builtIn || slices.Contains(libraryRules, v.Guard) {
		// These end in a remedy, after a semicolon, that only the agent can apply.
		if i := strings.LastIndex(message, "; "); i >= 0 {
			message = message[:i]
		}
		message = itemSubject.ReplaceAllString(itemHeading.ReplaceAllString(message, ""), "It ")
		message = strings.ReplaceAll(message, "grapheme", "character") + "."
	}
	end := 0
	for _, span := range identifier.FindAllStringIndex(message, -1) {
		wording = append(wording, batchctx.Say(message[end:span[0]])...)
		if id := message[span[0]:span[1]]; strings.Contains(strings.TrimPrefix(id, "at://"), "/") {
			wording = append(wording, batchctx.Say(syntax.ATURI(id))...)
		} else {
			wording = append(wording, batchctx.Say(syntax.DID(strings.TrimPrefix(id, "at://")))...)
		}
		end = span[1]
	}
	return append(wording, batchctx.Say(message[end:])...)
}

// marksOn returns the parts of an item's text that violations are about.
func marksOn(item int, violations ...[]batchctx.Violation) (marks []batchctx.Mark) {
	for _, v := range slices.Concat(violations...) {
		for _, m := range v.Marks {
			if m.Item == item {
				marks = append(marks, m)
			}
		}
	}
	return marks
}
