package page

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"html/template"
	"net/url"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// tints is how many colours the stylesheet has for people.
const tints = 5

// functions are those that templates may call. None returns markup, so every
// value that they pass on is escaped.
func (s *site) functions() template.FuncMap {
	return template.FuncMap{
		"ago":       func(t time.Time) string { return ago(t, s.Ledger.Now()) },
		"within":    func(t time.Time) string { return within(t, s.Ledger.Now()) },
		"toCome":    func(t time.Time) bool { return t.After(s.Ledger.Now()) },
		"duration":  plain.Duration,
		"laterForm": newLaterForm,
		"iso":       func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
		"exactly":   func(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) },
		"mark":      preview.Mark,
		"clip":      preview.Clip,
		"count": func(n int, noun string) string {
			return strings.Replace(plain.Count(n, noun), fmt.Sprint(n), number(n), 1)
		},
		"number":  number,
		"short":   short,
		"label":   label,
		"capital": func(s any) string { return capital(fmt.Sprint(s)) },
		"add":     func(a, b int) int { return a + b },
		"percent": percent,
		"host":    host,
		"figure":  newFigure,
		"initial": initial,
		"tint":    func(who preview.Person) uint32 { return crc32.ChecksumIEEE([]byte(who.DID)) % tints },
	}
}

// ago avoids the time of day, since the server does not know the owner's zone.
func ago(t, now time.Time) string {
	switch age := now.Sub(t); {
	case age < time.Minute:
		return "just now"
	case age < time.Hour:
		return fmt.Sprintf("%d min ago", age/time.Minute)
	case age < 48*time.Hour:
		return fmt.Sprintf("%d h ago", age/time.Hour)
	case age < 14*day:
		return fmt.Sprintf("%d days ago", age/day)
	}
	return t.UTC().Format("2 Jan 2006")
}

// within is ago for a time to come.
func within(t, now time.Time) string {
	switch wait := t.Sub(now); {
	case wait < time.Minute:
		return "in under a minute"
	case wait < 2*time.Hour:
		return fmt.Sprintf("in %d min", wait.Round(time.Minute)/time.Minute)
	case wait < 48*time.Hour:
		return fmt.Sprintf("in %d h", wait.Round(time.Hour)/time.Hour)
	default:
		return fmt.Sprintf("in %d days", wait.Round(day)/day)
	}
}

// short is a count that fits above a column of a chart.
func short(n int) string {
	if n < 1000 {
		return number(n)
	}
	return number((n+500)/1000) + "k"
}

func label(s ledgerfile.State) string { return capital(strings.ReplaceAll(string(s), "_", " ")) }

func number(n int) string { return message.NewPrinter(language.English).Sprint(n) }

func capital(s string) string {
	first, size := utf8.DecodeRuneInString(s)
	if size == 0 {
		return s
	}
	return string(unicode.ToUpper(first)) + s[size:]
}

// percent is a length in a chart. The content policy allows no inline style, so
// charts are SVG with their lengths in attributes.
func percent(n, of int) string {
	return fmt.Sprintf("%.1f%%", 100*float64(min(n, of))/float64(max(of, 1)))
}

func host(address string) string {
	if u, err := url.Parse(address); err == nil {
		return u.Hostname()
	}
	return ""
}

// initial stands in for an avatar, which would have to come from another host.
func initial(who preview.Person) string {
	return strings.ToUpper(cmp.Or(who.Handle, "?")[:1]) // A handle is ASCII.
}
