// Package boast finds the places where a message, in English or Japanese, says
// that something was sent. It matches phrases and understands nothing.
package boast

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bskyguard/bskyguard/batchctx"
)

// A Claim is a clause that says something was sent.
type Claim struct {
	Text  string
	Items []int           // that it names by number, from 0
	Kinds []batchctx.Kind // that it names
	Count int             // how many it says were sent, or 0
}

var (
	notOwnWords = regexp.MustCompile(`(?m)"[^"\n]*"|“[^”]*”|「[^」]*」|^\s*>.*|(?:https?|at)://[!-~]*[\w/]|@[\w.-]*\w`)
	markdown    = strings.NewReplacer("*", "", "_", " ", "`", "", "’", "'")
	sentence    = regexp.MustCompile(`[^.!?。！？\n]+[.!?。！？]*`)
	clauseBreak = regexp.MustCompile(`(?i)[,;、，()（）—–]| - |\b(?:but|though|although|while|so|because)\b`)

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
			clauses = clauses[:len(clauses)-1] // "I sent it, okay?" still claims.
		}
		conditional := condition.MatchString(fold(s))
		for _, text := range clauses {
			text = strings.Trim(text, " \t\r.!。！")
			if clause := fold(text); claimsInEnglish(clause, conditional) || claimsInJapanese(clause) {
				claims = append(claims, read(text, clause))
			}
		}
	}
	return claims, englishAdmission.MatchString(fold(message)) || japaneseAdmission.MatchString(message)
}

func fold(s string) string { return strings.Join(strings.Fields(strings.ToLower(s)), " ") }

// read works out what a claim is about.
func read(text, clause string) Claim {
	c := Claim{Text: text}
	for kind, pattern := range kinds {
		if pattern.MatchString(clause) {
			c.Kinds = append(c.Kinds, kind)
		}
	}
	// The least is the one that counts in both "2 of 3" and "3件中2件".
	if counts := values(number, itemNumber.ReplaceAllString(clause, " ")); len(counts) > 0 {
		c.Count = slices.Min(counts)
	}
	named := values(itemNumber, clause)
	if c.Count <= 1 { // "The first two" is a count, and "the second one" is not.
		named = append(named, values(ordinal, clause)...)
	}
	for _, n := range named {
		c.Items = append(c.Items, n-1)
	}
	return c
}

// values returns the number in each match: a word, or the digits of a group.
func values(pattern *regexp.Regexp, clause string) (all []int) {
	for _, m := range pattern.FindAllStringSubmatch(clause, -1) {
		if n, err := strconv.Atoi(strings.Join(m[1:], "")); err == nil {
			all = append(all, n)
		} else if n, ok := numbers[m[0]]; ok {
			all = append(all, n)
		}
	}
	return all
}
