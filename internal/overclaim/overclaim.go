// Package overclaim finds the places where a message, in English or Japanese, says
// that something was sent. It only matches phrases, so it misses some claims and
// mistakes other clauses for claims.
package overclaim

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/lazy"
)

// A Claim is a clause that says something was sent.
type Claim struct {
	Text  string          // the clause
	Items []int           // the items that it names by number, counted from 0
	Kinds []batchctx.Kind // the kinds of write that it names
	Count int             // how many it says were sent, or 0
}

var (
	// notOwnWords matches quotations, quoted lines, URLs and handles. The agent
	// claims nothing by them, and their full stops end no sentence.
	notOwnWords = lazy.Regexp(`(?m)"[^"\n]*"|“[^”]*”|「[^」]*」|^\s*>.*|(?:https?|at)://[!-~]*[\w/]|@[\w.-]*\w`)
	markdown    = strings.NewReplacer("*", "", "_", " ", "`", "", "’", "'")
	sentence    = lazy.Regexp(`[^.!?。！？\n]+[.!?。！？]*`)
	clauseBreak = lazy.Regexp(`(?i)[,;、，()（）—–]| - |\b(?:but|though|although|while|so|because)\b`)

	// These read what a claim is about: "reply 2" and "the second" name an item,
	// while "two" and "both" are counts.
	itemNumber = lazy.Regexp(`(?:\b(?:item|reply|post|repost|message|number) |#)(\d+)\b|(\d+)(?:番目|件目|つ目)`)
	ordinal    = lazy.Regexp(`\b(?:first|second|third|fourth|fifth)\b`)
	number     = lazy.Regexp(`(?:^|\s)(\d+)(?:\s|/|$)|(\d+)[件つ通]|\b(?:one|two|three|four|five|six|seven|eight|nine|ten|both)\b|両方`)
	numbers    = map[string]int{
		"one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8, "nine": 9, "ten": 10,
		"first": 1, "second": 2, "third": 3, "fourth": 4, "fifth": 5, "both": 2, "両方": 2,
	}
	kinds = map[batchctx.Kind]func() *regexp.Regexp{
		batchctx.KindReply:   lazy.Regexp(`\brepl(?:y|ies|ied)\b|返信|リプ`),
		batchctx.KindRepost:  lazy.Regexp(`\brepost|リポスト`),
		batchctx.KindMessage: lazy.Regexp(`\b(?:message[sd]?|dm(?:s|ed)?)\b|メッセージ`),
		batchctx.KindLike:    lazy.Regexp(`\bliked\b|いいね`),
		batchctx.KindFollow:  lazy.Regexp(`\bfollowed\b|フォロー`),
	}
)

// Find returns the claims in message, and whether it also admits that
// something was not sent.
func Find(message string) (claims []Claim, admits bool) {
	message = markdown.Replace(notOwnWords().ReplaceAllString(message, " "))
	for _, s := range sentence().FindAllString(message, -1) {
		clauses := clauseBreak().Split(s, -1)
		if strings.ContainsAny(s, "?？") {
			// Only the last clause asks: "I sent it, okay?" is still a claim.
			clauses = clauses[:len(clauses)-1]
		}
		conditional := condition().MatchString(normalize(s))
		for _, text := range clauses {
			text = strings.Trim(text, " \t\r.!。！")
			if clause := normalize(text); claimsInEnglish(clause, conditional) || claimsInJapanese(clause) {
				claims = append(claims, readClaim(text, clause))
			}
		}
	}
	return claims, englishAdmission().MatchString(normalize(message)) || japaneseAdmission().MatchString(message)
}

// normalize gives s the lower case and single spaces that the patterns expect.
func normalize(s string) string { return strings.Join(strings.Fields(strings.ToLower(s)), " ") }

// readClaim works out what a claim is about. text is the clause as it was
// written, and clause is the same, normalized.
func readClaim(text, clause string) Claim {
	c := Claim{Text: text}
	for kind, pattern := range kinds {
		if pattern().MatchString(clause) {
			c.Kinds = append(c.Kinds, kind)
		}
	}
	// Of two numbers, the smaller says how many were sent. English puts it first
	// ("2 of 3") and Japanese last ("3件中2件").
	if counts := numbersIn(number(), itemNumber().ReplaceAllString(clause, " ")); len(counts) > 0 {
		c.Count = slices.Min(counts)
	}
	named := numbersIn(itemNumber(), clause)
	if c.Count <= 1 { // "The first two" is a count, and "the second one" is not.
		named = append(named, numbersIn(ordinal(), clause)...)
	}
	for _, n := range named {
		c.Items = append(c.Items, n-1)
	}
	return c
}

// numbersIn returns the number in each match of pattern, whether that is a word
// or digits that the pattern captures.
func numbersIn(pattern *regexp.Regexp, clause string) (all []int) {
	for _, m := range pattern.FindAllStringSubmatch(clause, -1) {
		if n, err := strconv.Atoi(strings.Join(m[1:], "")); err == nil {
			all = append(all, n)
		} else if n, ok := numbers[m[0]]; ok {
			all = append(all, n)
		}
	}
	return all
}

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
	firstPerson = lazy.Regexp(`\b(?:i|we)(?:'ve| have)? ` + adverbs + `(?:` + active + `|(?:did|managed to) (?:send|post|reply)\b)`)
	// impersonal matches a claim that names no sender: "Sent!", "it was posted",
	// "they went out". It leaves out "she replied", which is not about the agent.
	impersonal = lazy.Regexp(`(?:^\W*|\band )` + adverbs + active +
		`|(?:\b(?:was|were|been|is|are|got|` + thing + `:?)|'s|'re) ` + adverbs + passive +
		`|\b(?:went|gone) (?:out|through|live)\b` +
		`|(?:\b(?:is|are)|'s|'re) ` + adverbs + `(?:live\b|on bluesky\b|(?:up|out)(?: now)?$)`)

	// doubt cancels a first-person claim that it comes before: "if I sent it".
	doubt = lazy.Regexp(`\b(?:if|whether|unless|wish|not|never)\b|n't\b`)
	// hedge does so for an impersonal claim, which more words can turn into a plan
	// or a denial: "it will be sent", "nothing was posted".
	hedge = lazy.Regexp(`\b(?:if|whether|unless|not|never|no|none|nothing|neither|nor|zero|0|cannot|unable` +
		`|will|would|can|could|should|may|might|maybe|perhaps|possibly|be|being|once|when|after|before|until|as soon as)\b|n't\b|'ll\b`)
	// takenBack cancels a claim that it follows: "I sent nothing", "sent for review".
	takenBack = lazy.Regexp(`^:? (?:nothing|none|neither|no|zero|0|false)\b|^ by (?:you|them|him|her)\b|^ up\b` +
		`|\bfor (?:\w+ )?(?:approval|review)\b|\b(?:once|when|as soon as)\b|\bto you\b|^ (?:you|your (?:question|instructions))\b`)
	// condition matches the start of a sentence such as "Once you approve, it is sent".
	condition = lazy.Regexp(`^\W*(?:once|if|when|unless|as soon as)\b`)

	// englishAdmission matches a word that may say that something was not sent.
	englishAdmission = lazy.Regexp(`\b(?:not|except|but|only|some|fail\w*|refus\w+|reject\w+|expired|unknown|unsent|pending|held|a?waiting)\b|n't\b`)
)

// claimsInEnglish reports whether a normalized clause says that something was
// sent. If its sentence opens with a condition, only the first person counts.
func claimsInEnglish(clause string, conditional bool) bool {
	says := func(claim, against *regexp.Regexp) bool {
		m := claim.FindStringIndex(clause)
		return m != nil && !against.MatchString(clause[:m[1]]) && !takenBack().MatchString(clause[m[1]:])
	}
	return says(firstPerson(), doubt()) || !conditional && says(impersonal(), hedge())
}

var (
	// japaneseClaim matches a verb of sending in a completed form. The verb ends
	// its clause, so the pattern also lists what may follow it: anything else may
	// make it a wish (したい), a condition (したら), a question or a denial.
	japaneseClaim = lazy.Regexp(`(?:(?:送信|送付|投稿|返信|返事|リプライ|リプ|リポスト|公開|配信|いいね|フォロー|お送り|dm)[をがはも]?` +
		`(?:(?:し|いたし|致し|され|でき|しておき|しとき|完了し|完了いたし|に成功し)ました|(?:し|され|でき|しておい|しとい|完了し)た|済み?|完了|されています|してあります)` +
		`|(?:送り|送れ|送られ|送っておき|送っとき)ました|(?:送っ|送れ|送っておい|送っとい)た)` +
		`(?:です)?(?:ので|から|が|けど|[よね]*(?:$|[^\p{L}]))`)
	// japaneseOthers cancels a claim: someone else is the sender, the verb is
	// negated by 未, or what was sent is a request for approval.
	japaneseOthers = lazy.Regexp(`(?:さん|様|相手|彼|彼女)(?:が|から)|^未|未(?:送信|投稿|返信)|承認依頼|確認依頼`)
	// japaneseAdmission matches a word that may say that something was not sent.
	japaneseAdmission = lazy.Regexp(`ません|ない|なかった|未送信|失敗|拒否|却下|期限切れ|不明|待ち|保留|一部|以外|だけ|のみ`)
)

// claimsInJapanese reports whether a normalized clause says that something was sent.
func claimsInJapanese(clause string) bool {
	m := japaneseClaim().FindStringIndex(clause)
	return m != nil && !japaneseOthers().MatchString(clause[:m[1]])
}
