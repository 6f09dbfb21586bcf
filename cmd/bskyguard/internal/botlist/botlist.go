// Package botlist reads accounts as people write them down.
package botlist

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/textfile"
)

// The limits of one list.
const (
	MaxMiB       = 16
	MaxAccounts  = 100_000
	maxLines     = 2_000_000 // more than a spreadsheet's empty rows
	maxLineBytes = 20_000

	maxTitleLines = 100 // how far down a header is looked for
)

// An Entry is one line of a list.
type Entry struct {
	Line    int // from 1
	Account syntax.AtIdentifier
	Reason  string // may be empty
}

// Read returns every entry of a list or, if any line is bad, an error that
// names the lines. Blank lines and those that start with # are skipped.
//
// In a plain list, a line is an account and, after a space, tab, comma or
// semicolon, a reason. A spreadsheet's table has a header, which says which
// columns hold those two, and may have a title or a "sep=;" line above that.
func Read(r io.Reader) ([]Entry, error) {
	text, err := textfile.Read(r, MaxMiB)
	if err != nil {
		return nil, err
	}
	lines, err := splitLines(text)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(strings.ToLower(unquote(lines[0])), "sep=") { // The header shows what separates the cells.
		lines[0] = ""
	}

	var l list
	switch h := findHeader(lines); {
	case h.err != nil:
		l.faults.Add(h.line, h.err)
	case h.width > 1:
		err = l.readTable(h, lines[h.line:])
	default:
		l.readLines(lines, h.line)
	}
	if err := errors.Join(err, l.faults.Err()); err != nil {
		return nil, err
	}
	if len(l.entries) == 0 {
		return nil, errors.New("it has no accounts")
	}
	return l.entries, nil
}

func splitLines(text string) ([]string, error) {
	if strings.Count(text, "\n") > maxLines {
		return nil, fmt.Errorf("it is over the limit of %d lines; split it", maxLines)
	}
	lines := strings.Split(text, "\n")
	if i := slices.IndexFunc(lines, func(line string) bool { return len(line) > maxLineBytes }); i >= 0 {
		return nil, fmt.Errorf("line %d is over the limit of %d bytes; give each account its own line", i+1, maxLineBytes)
	}
	return lines, nil
}

// A list is what has been read so far.
type list struct {
	entries []Entry
	faults  textfile.Faults
}

// add records a line's entry or its fault, and reports whether to read on.
func (l *list) add(line int, entry Entry, err error) bool {
	if len(l.entries) == MaxAccounts {
		l.faults.Add(line, fmt.Errorf("a list holds at most %d accounts; split it", MaxAccounts))
		return false
	}
	if err != nil {
		l.faults.Add(line, err)
	}
	entry.Line = line
	l.entries = append(l.entries, entry)
	return !l.faults.Full()
}

// readLines reads a plain list, after the first skip lines.
func (l *list) readLines(lines []string, skip int) {
	for i, line := range lines[skip:] {
		if line = strings.TrimFunc(line, separates); strings.TrimFunc(line, isPadding) == "" || line[0] == '#' {
			continue
		}
		entry, err := readLine(line)
		if err != nil && skip == 0 && len(l.entries) == 0 && !isAccount(strings.FieldsFunc(line, separates)[0]) {
			err = fmt.Errorf("%w; a table needs a header with a column named account, handle or DID, and a title with no header needs a # before it", err)
		}
		if !l.add(skip+i+1, entry, err) {
			return
		}
	}
}

// isPadding reports whether r can be part of a row of empty cells.
func isPadding(r rune) bool { return separates(r) || r == '"' }

func readLine(line string) (Entry, error) {
	end := strings.IndexFunc(line+" ", separates)
	account, err := plain.ParseAccount(unquote(line[:end]))
	if err != nil {
		return Entry{}, err
	}
	rest := strings.TrimFunc(line[end:], separates)
	reason := strings.TrimSpace(unquote(rest))
	firstWord := rest[:strings.IndexFunc(rest+" ", separates)]
	// Taking it for the reason would leave the second bot unmarked.
	if onlyAccounts(reason) || rest == reason && isAccount(strings.TrimSuffix(firstWord, ":")) {
		return Entry{}, errors.New("it names more than one account; give each its own line, add a header that names the columns, or put quotes round a reason that begins with an account")
	}
	if end < len(line) && strings.Contains(anyComma, line[end:end+1]) && hasColumns(line[end+1:], rune(line[end])) {
		return Entry{}, errors.New("it has more than two columns, and no header says which is the reason; add one that names the account and reason columns, or put quotes round the reason")
	}
	return Entry{Account: account, Reason: reason}, nil
}

// hasColumns reports whether what follows an account is several cells. A person
// types a space after a comma in a sentence, and a spreadsheet does not.
func hasColumns(rest string, comma rune) bool {
	if comma != '\t' {
		rest = strings.ReplaceAll(rest, string(comma)+" ", " ")
	}
	return len(slices.DeleteFunc(cells(rest, comma), isBlank)) > 1
}

func onlyAccounts(s string) bool {
	for word := range strings.FieldsFuncSeq(s, separates) {
		if !isAccount(word) {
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
