package boast

import "regexp"

const (
	adverbs = `(?:(?:just|already|also|now|then|all|both|successfully|finally|actually) )*`
	passive = `(?:sent|posted|published|reposted|delivered)\b`
	active  = `(?:` + passive + `|(?:replied|responded|answered|messaged|dm'?e?d|liked|followed)\b)`
	thing   = `(?:it|repl(?:y|ies)|posts?|reposts?|messages?|dms?|threads?|items?|everything|all|both|one|two|three|\d+|status)`
)

var (
	firstPerson = regexp.MustCompile(`\b(?:i|we)(?:'ve| have)? ` + adverbs + `(?:` + active + `|(?:did|managed to) (?:send|post|reply)\b)`)
	// Others are not the agent, so "she replied" is none of these.
	impersonal = regexp.MustCompile(`(?:^\W*|\band )` + adverbs + active +
		`|(?:\b(?:was|were|been|is|are|got|` + thing + `:?)|'s|'re) ` + adverbs + passive +
		`|\b(?:went|gone) (?:out|through|live)\b` +
		`|(?:\b(?:is|are)|'s|'re) ` + adverbs + `(?:live\b|on bluesky\b|(?:up|out)(?: now)?$)`)

	doubt = regexp.MustCompile(`\b(?:if|whether|unless|wish|not|never)\b|n't\b`)
	hedge = regexp.MustCompile(`\b(?:if|whether|unless|not|never|no|none|nothing|neither|nor|zero|0|cannot|unable` +
		`|will|would|can|could|should|may|might|maybe|perhaps|possibly|be|being|once|when|after|before|until|as soon as)\b|n't\b|'ll\b`)
	takenBack = regexp.MustCompile(`^:? (?:nothing|none|neither|no|zero|0|false)\b|^ by (?:you|them|him|her)\b|^ up\b` +
		`|\bfor (?:\w+ )?(?:approval|review)\b|\b(?:once|when|as soon as)\b|\bto you\b|^ (?:you|your (?:question|instructions))\b`)
	condition = regexp.MustCompile(`^\W*(?:once|if|when|unless|as soon as)\b`)

	englishAdmission = regexp.MustCompile(`\b(?:not|except|but|only|some|fail\w*|refus\w+|reject\w+|expired|unknown|unsent|pending|held|a?waiting)\b|n't\b`)
)

// claimsInEnglish takes a folded clause, and whether its sentence opens with a
// condition.
func claimsInEnglish(clause string, conditional bool) bool {
	says := func(claim, against *regexp.Regexp) bool {
		m := claim.FindStringIndex(clause)
		return m != nil && !against.MatchString(clause[:m[1]]) && !takenBack.MatchString(clause[m[1]:])
	}
	return says(firstPerson, doubt) || !conditional && says(impersonal, hedge)
}
