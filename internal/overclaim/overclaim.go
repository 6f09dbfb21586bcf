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
	notOwnWords = regexp.MustCompile(`(?m)"[^"\n]*"|“[^”]*”|「[^」]*」|^\s*>.*|(?:https?|at)://[!-~]*[\w/]|@[\w.-]*\w`)
	markdown    = strings.NewReplacer("*", "", "_", " ", "`", "", "’", "'")
	sentence    = regexp.MustCompile(`[^.!?。！？\n]+[.!?。！？]*`)
	clauseBreak = regexp.MustCompile(`(?i)[,;、，()（）—–]| - |\b(?:but|though|although|while|so|because)\b`)

	// These read what a claim is about: "reply 2" and "the second" name an item,
	// while "two" and "both" are counts.
	itemNumber = regexp.MustCompile(`(?:\b(?:item|reply|post|repost|message|number) |#)(\d+)\b|(\d+)(?:番目|件目|つ目)`)
	ordinal    = regexp.MustCompile(`\b(?:first|second|third|fourth|fifth)\b`)
	number     = regexp.MustCompile(`(?:^|\s)(\d+)(?:\s|/|$)|(\d+)[件つ通]|\b(?:one|two|three|four|five|six|seven|eight|nine|ten|both)\b|両方`)
	numbers    = map[string]int{
		"one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8, "nine": 9, "ten": 10,
		"first": 1, "second": 2, "third": 3, "fourth": 4, "fifth": 5, "both": 2, "両方": 2,
	}
	kinds = map[batchctx.Kind]*regexp.Regexp{
		batchctx.KindReply:   regexp.MustCompile(`\brepl(?:y|ies|ied)\b|返信|リプ`),
		batchctx.KindRepost:  regexp.MustCompile(`\brepost|リポスト`),
		batchctx.KindMessage: regexp.MustCompile(`\b(?:message[sd]?|dm(?:s|ed)?)\b|メッセージ`),
		batchctx.KindLike:    regexp.MustCompile(`\bliked\b|いいね`),
		batchctx.KindFollow:  regexp.MustCompile(`\bfollowed\b|フォロー`),
	}
)

// Find returns the claims in message, and whether it also admits that
// something was not sent.
func Find(message string) (claims []Claim, admits bool) {
	message = markdown.Replace(notOwnWords.ReplaceAllString(message, " "))
	for _, s := range sentence.FindAllString(message, -1) {
		clauses := clauseBreak.Split(s, -1)
		if strings.ContainsAny(s, "?？") {
			// Only the last clause asks: "I sent it, okay?" is still a claim.
			clauses = clauses[:len(clauses)-1]
		}
		conditional := condition.MatchString(normalize(s))
		for _, text := range clauses {
			text = strings.Trim(text, " \t\r.!。！")
			if clause := normalize(text); claimsInEnglish(clause, conditional) || claimsInJapanese(clause) {
				claims = append(claims, readClaim(text, clause))
			}
		}
	}
	return claims, englishAdmission.MatchString(normalize(message)) || japaneseAdmission.MatchString(message)
}

// normalize gives s the lower case and single spaces that the patterns expect.
func normalize(s string) string { return strings.Join(strings.Fields(strings.ToLower(s)), " ") }

// readClaim works out what a claim is about. text is the clause as it was
// written, and clause is the same, normalized.
func readClaim(text, clause string) Claim {
	c := Claim{Text: text}
	for kind, pattern := range kinds {
		if pattern.MatchString(clause) {
			c.Kinds = append(c.Kinds, kind)
		}
	}
	// Of two numbers, the smaller says how many were sent. English puts it first
	// ("2 of 3") and Japanese last ("3件中2件").
	if counts := numbersIn(number, itemNumber.ReplaceAllString(clause, " ")); len(counts) > 0 {
		c.Count = slices.Min(counts)
	}
	named := numbersIn(itemNumber, clause)
	if c.Count <= 1 { // "The first two" is a count, and "the second one" is not.
		named = append(named, numbersIn(ordinal, clause)...)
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
