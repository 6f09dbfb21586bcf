package botlist

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/bskyguard/bskyguard/internal/plain"
)

// anyComma is what may separate a spreadsheet's cells.
const anyComma = ",;\t|"

func newCSV(text string, comma rune) *csv.Reader {
	r := csv.NewReader(strings.NewReader(text))
	// Trimming would also remove the tabs between empty cells.
	r.Comma, r.FieldsPerRecord, r.LazyQuotes, r.TrimLeadingSpace = comma, -1, true, comma != '\t'
	return r
}

// cells splits one line. With lazy quotes, the only error is that it is blank.
func cells(line string, comma rune) []string {
	row, _ := newCSV(line, comma).Read()
	return row
}

func isBlank(cell string) bool { return strings.TrimSpace(cell) == "" }

// readTable reads the rows below a header.
func (l *list) readTable(h header, rows []string) error {
	// A spreadsheet can end in a million rows of empty cells, which are slow to parse.
	for i, row := range rows {
		if strings.Trim(row, string(h.comma)) == "" {
			rows[i] = ""
		}
	}
	r := newCSV(strings.Join(rows, "\n"), h.comma)
	r.ReuseRecord = true
	for {
		row, err := r.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if !slices.ContainsFunc(row, func(cell string) bool { return !isBlank(cell) }) || strings.HasPrefix(row[0], "#") && !h.hasAccount(row) {
			continue
		}
		line, _ := r.FieldPos(0)
		entry, err := h.readRow(row)
		if !l.add(h.line+line, entry, err) {
			return nil
		}
	}
}

// hasAccount tells a row that begins with a number such as "#1" from a comment.
func (h header) hasAccount(row []string) bool {
	return slices.ContainsFunc(h.accounts, func(i int) bool { return i < len(row) && isAccount(row[i]) })
}

func (h header) readRow(row []string) (Entry, error) {
	for _, cell := range row {
		_, rest, _ := strings.Cut(cell, "\n")
		for line := range strings.Lines(rest) {
			if h.hasAccount(cells(line, h.comma)) {
				return Entry{}, errors.New("a quoted cell runs on into a line that names an account; close the quote, or reword the cell")
			}
		}
	}
	for len(row) > h.width && isBlank(row[len(row)-1]) {
		row = row[:len(row)-1]
	}
	if len(row) > h.width {
		return Entry{}, fmt.Errorf("it has %d cells, and the header has %d; put quotes round a cell that holds %q", len(row), h.width, h.comma)
	}
	cell := func(column int) string {
		if column < 0 || column >= len(row) {
			return ""
		}
		return row[column]
	}
	i := slices.IndexFunc(h.accounts, func(column int) bool { return !isBlank(cell(column)) })
	if i < 0 {
		return Entry{}, fmt.Errorf("column %d, which holds the accounts, is empty", h.accounts[0]+1)
	}
	account, err := plain.ParseAccount(row[h.accounts[i]])
	return Entry{Account: account, Reason: strings.TrimSpace(strings.ReplaceAll(cell(h.reason), "\n", " "))}, err
}

// The words that make a heading the name of a column, best first.
var (
	accountWords = []string{"did", "handle", "account", "username", "user", "actor", "profile"}
	// These name the accounts only where nothing above does.
	vagueWords  = []string{"bot", "url", "link", "name"}
	reasonWords = []string{"reason", "why", "note", "comment", "remark", "description"}
	fillerWords = []string{"bluesky", "bsky", "id", "the", "or"}

	headingWords = slices.Concat(accountWords, vagueWords, reasonWords, fillerWords)
)

// A header is the row that names a table's columns.
type header struct {
	line     int // from 1
	comma    rune
	width    int
	accounts []int // the columns that hold a row's account, best first
	reason   int   // or -1
	score    int   // how much it looks like a header
	err      error
}

// findHeader looks among the lines above the first account. What stands above
// the header is a title. With no header nothing is taken for a title, since a
// mistyped first account would look like one.
func findHeader(lines []string) (best header) {
	for i, line := range lines[:min(len(lines), maxTitleLines)] {
		if isComment(line) {
			continue
		}
		if hasAccount(line) {
			break
		}
		for _, comma := range anyComma {
			// A title such as "Accounts" can look like a header, so the later one wins.
			h := readHeader(cells(line, comma))
			if h.score > best.score || h.score > 0 && h.score == best.score && (best.line <= i || h.width > best.width) {
				best = h
				best.line, best.comma = i+1, comma
			}
		}
		// A list that was typed may begin "account reason", with only a space between.
		if words := strings.Fields(line); best.line <= i && len(words) == 2 {
			if h := readHeader(words); h.reason == 1 && h.score >= best.score {
				best = header{line: i + 1, width: 1, score: h.score}
			}
		}
	}
	return best
}

// isComment does not count a header whose first column, of row numbers, is headed "#".
func isComment(line string) bool {
	line = strings.TrimSpace(line)
	return strings.HasPrefix(line, "#") && strings.IndexAny(line, anyComma) != 1
}

func hasAccount(line string) bool {
	words := strings.FieldsFunc(line, separates)
	if len(words) > 0 && isAccount(words[0]) {
		return true
	}
	return slices.ContainsFunc(strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(anyComma, r) }), isAccount)
}

func isAccount(cell string) bool {
	_, err := plain.ParseAccount(unquote(strings.TrimSpace(cell)))
	return err == nil
}

// readHeader returns a header with a score of 0 if no heading names the accounts.
func readHeader(headings []string) header {
	h := header{width: len(headings), reason: -1, score: 2}
	var twice bool
	if h.accounts, twice = columns(headings, accountWords); h.accounts == nil {
		if h.accounts, twice = columns(headings, vagueWords); h.accounts == nil {
			return header{}
		}
		h.score = 1
	}
	if twice {
		h.err = errors.New("two columns have the same heading, and either could hold the accounts; rename or remove one")
	}
	if reasons, _ := columns(headings, reasonWords); reasons != nil {
		h.reason = reasons[0]
		h.score += 2
	}
	return h
}

// columns returns the columns that one of names heads, in the order of names,
// and whether two of them have the same heading.
func columns(headings, names []string) (found []int, twice bool) {
	words := make([][]string, len(headings))
	for i, heading := range headings {
		words[i] = knownWords(heading)
	}
	for _, name := range names {
		for i := range headings {
			isReason := slices.ContainsFunc(words[i], func(w string) bool { return slices.Contains(reasonWords, w) })
			if slices.Contains(words[i], name) && isReason == slices.Contains(reasonWords, name) && !slices.Contains(found, i) {
				twice = twice || len(found) > 0 && slices.Equal(words[i], words[found[len(found)-1]])
				found = append(found, i)
			}
		}
	}
	return found, twice
}

// knownWords returns a heading's words in the singular, or nil if one is not
// known. So "Bot handles" names the accounts, and "Account age" does not.
func knownWords(heading string) []string {
	words := strings.FieldsFunc(strings.ToLower(heading), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	for i := range words {
		if words[i] = strings.TrimSuffix(words[i], "s"); !slices.Contains(headingWords, words[i]) {
			return nil
		}
	}
	return words
}
