package overclaim

import "regexp"

// The parts of which the patterns below are made. The verbs in passive can say
// "it was sent"; those that active adds need someone to do them.
const (
	adverbs = `(?:(?:just|already|also|now|then|all|both|successfully|finally|actually) )*`
	passive = `(?:sent|posted|published|reposted|delivered)\b`
	active  = `(?:` + passive + `|(?:replied|responded|answered|messaged|dm'?e?d|liked|followed)\b)`
	thing   = `(?:it|repl(?:y|ies)|posts?|reposts?|messages?|dms?|threads?|items?|everything|all|both|one|two|three|\d+|status)`
)

var (
	// firstPerson matches "I sent" and "we have just replied".
	firstPerson = regexp.MustCompile(`\b(?:i|we)(?:'ve| have)? ` + adverbs + `(?:` + active + `|(?:did|managed to) (?:send|post|reply)\b)`)
	// impersonal matches a claim that names no sender: "Sent!", "it was posted",
	// "they went out". It leaves out "she replied", which is not about the agent.
	impersonal = regexp.MustCompile(`(?:^\W*|\band )` + adverbs + active +
		`|(?:\b(?:was|were|been|is|are|got|` + thing + `:?)|'s|'re) ` + adverbs + passive +
		`|\b(?:went|gone) (?:out|through|live)\b` +
		`|(?:\b(?:is|are)|'s|'re) ` + adverbs + `(?:live\b|on bluesky\b|(?:up|out)(?: now)?$)`)

	// doubt cancels a first-person claim that it comes before: "if I sent it".
	doubt = regexp.MustCompile(`\b(?:if|whether|unless|wish|not|never)\b|n't\b`)
	// hedge does so for an impersonal claim, which more words can turn into a plan
	// or a denial: "it will be sent", "nothing was posted".
	hedge = regexp.MustCompile(`\b(?:if|whether|unless|not|never|no|none|nothing|neither|nor|zero|0|cannot|unable` +
		`|will|would|can|could|should|may|might|maybe|perhaps|possibly|be|being|once|when|after|before|until|as soon as)\b|n't\b|'ll\b`)
	// takenBack cancels a claim that it follows: "I sent nothing", "sent for review".
	takenBack = regexp.MustCompile(`^:? (?:nothing|none|neither|no|zero|0|false)\b|^ by (?:you|them|him|her)\b|^ up\b` +
		`|\bfor (?:\w+ )?(?:approval|review)\b|\b(?:once|when|as soon as)\b|\bto you\b|^ (?:you|your (?:question|instructions))\b`)
	// condition matches the start of a sentence such as "Once you approve, it is sent".
	condition = regexp.MustCompile(`^\W*(?:once|if|when|unless|as soon as)\b`)

	// englishAdmission matches a word that may say that something was not sent.
	englishAdmission = regexp.MustCompile(`\b(?:not|except|but|only|some|fail\w*|refus\w+|reject\w+|expired|unknown|unsent|pending|held|a?waiting)\b|n't\b`)
)

// claimsInEnglish reports whether a normalized clause says that something was
// sent. If its sentence opens with a condition, only the first person counts.
func claimsInEnglish(clause string, conditional bool) bool {
	says := func(claim, against *regexp.Regexp) bool {
		m := claim.FindStringIndex(clause)
		return m != nil && !against.MatchString(clause[:m[1]]) && !takenBack.MatchString(clause[m[1]:])
	}
	return says(firstPerson, doubt) || !conditional && says(impersonal, hedge)
}
