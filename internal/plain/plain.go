// Package plain formats counts, lists, times and other people's text for a message
// of one line, and reads the names and choices that people type.
package plain

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// Line escapes whatever in s could end the line, move a terminal's cursor or
// reorder what is shown.
func Line(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// List joins values as a sentence would: "1, 2 and 3".
func List[T any](values []T) string {
	var b strings.Builder
	for i, v := range values {
		switch {
		case i == 0:
		case i == len(values)-1:
			b.WriteString(" and ")
		default:
			b.WriteString(", ")
		}
		fmt.Fprint(&b, v)
	}
	return b.String()
}

// Count returns "1 verdict" or "16 verdicts", for a noun that takes an s.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Time writes t in RFC 3339 and UTC. It rounds up to the second, so that someone
// who is told to wait until then waits long enough.
func Time(t time.Time) string {
	return t.Add(time.Second - 1).UTC().Format(time.RFC3339)
}

var zeroUnits = strings.NewReplacer("h0m0s", "h", "m0s", "m")

// Duration writes d as a person would type it: "24h" for "24h0m0s".
func Duration(d time.Duration) string { return zeroUnits.Replace(d.String()) }

// Suggest lists the right names, and says which is nearest to a wrong one.
func Suggest[T ~string](wrong string, names []T) string {
	wrong = fmt.Sprintf("%.40s", wrong)
	distance := func(name T) int {
		if strings.Contains(string(name), wrong) || strings.Contains(wrong, string(name)) {
			return 1
		}
		return levenshtein.ComputeDistance(wrong, string(name))
	}
	nearest := slices.MinFunc(names, func(a, b T) int { return distance(a) - distance(b) })
	return fmt.Sprintf("there are %s, and the nearest is %q", List(names), nearest)
}

// CheckChoice returns an error that suggests one of the choices, unless got is among them.
func CheckChoice[T ~string](got T, choices ...T) error {
	if slices.Contains(choices, got) {
		return nil
	}
	return fmt.Errorf("there is no choice %.40q; %s", got, Suggest(string(got), choices))
}
