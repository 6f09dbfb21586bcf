// Package botlist reads accounts as people write them down.
package botlist

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/textfile"
)

// The limits of one list.
const (
	MaxMiB      = 16
	MaxAccounts = 100_000
)

// An Entry is one line of a list.
type Entry struct {
	Line    int // from 1
	Account syntax.AtIdentifier
	Reason  string // may be empty
}

// Read returns every entry of a list or, if any line is bad, an error that
// names the lines. A line is an account and, after a space, tab, comma or
// semicolon, a reason. Blank lines and those that start with # are skipped.
func Read(r io.Reader) ([]Entry, error) {
	text, err := textfile.Read(r, MaxMiB)
	if err != nil {
		return nil, err
	}
	var (
		entries []Entry
		faults  textfile.Faults
		n       int
	)
	for line := range strings.Lines(text) {
		n++
		if line = strings.TrimFunc(line, separates); line == "" || line[0] == '#' {
			continue
		}
		if len(entries) == MaxAccounts {
			faults.Add(n, fmt.Errorf("a list holds at most %d accounts; split it", MaxAccounts))
			break
		}
		entry, err := readLine(line)
		if err != nil {
			if faults.Add(n, err); faults.Full() {
				break
			}
		}
		entry.Line = n
		entries = append(entries, entry)
	}
	if err := faults.Err(); err != nil {
		return nil, err
	}
	if len(entries) == 0 {
		return nil, errors.New("it has no accounts")
	}
	return entries, nil
}

func readLine(line string) (Entry, error) {
	end := strings.IndexFunc(line+" ", separates)
	account, err := ParseAccount(unquote(line[:end]))
	if err != nil {
		return Entry{}, err
	}
	reason := strings.TrimSpace(unquote(strings.TrimFunc(line[end:], separates)))
	// Taking it for the reason would leave the second bot unmarked.
	if onlyAccounts(reason) {
		return Entry{}, errors.New("it names more than one account; give each its own line")
	}
	return Entry{Account: account, Reason: reason}, nil
}

func onlyAccounts(s string) bool {
	for word := range strings.FieldsFuncSeq(s, separates) {
		if _, err := ParseAccount(unquote(word)); err != nil {
			return false
		}
	}
	return s != ""
}

func separates(r rune) bool { return unicode.IsSpace(r) || r == ',' || r == ';' }

// unquote undoes a spreadsheet's quoting of a cell.
func unquote(s string) string {
	if len(s) < 2 || s[0] != '"' || s[len(s)-1] != '"' {
		return s
	}
	inner := s[1 : len(s)-1]
	if strings.Contains(strings.ReplaceAll(inner, `""`, ""), `"`) {
		return s
	}
	return strings.ReplaceAll(inner, `""`, `"`)
}
