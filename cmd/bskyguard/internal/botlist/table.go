package botlist

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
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
	row = append(row, make([]string, h.width-len(row))...)

	i := slices.IndexFunc(h.accounts, func(column int) bool { return !isBlank(row[column]) })
	if i < 0 {
		return Entry{}, fmt.Errorf("column %d, which holds the accounts, is empty", h.accounts[0]+1)
	}
	account, err := ParseAccount(row[h.accounts[i]])
	entry := Entry{Account: account}
	if h.reason >= 0 {
		entry.Reason = strings.TrimSpace(strings.ReplaceAll(row[h.reason], "\n", " "))
	}
	return entry, err
}
