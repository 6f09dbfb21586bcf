// Package plan reads the items that an agent in any language wants to send:
// JSON objects, one after another or in an array. docs/plans.md gives the format.
package plan

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/textfile"
)

// The limits of one plan.
const (
	MaxMiB   = 16
	MaxItems = operation.MaxOps
	// MaxValues is counted in commas, before the values are decoded. Millions would take seconds.
	MaxValues = 500_000
)

// ErrTooLarge is the error of a plan with too many items or values.
var ErrTooLarge = fmt.Errorf("a plan holds at most %d items and %d values; split it", MaxItems, MaxValues)

// A Plan is the items of one batch.
type Plan struct {
	Items []batchctx.Item
	Lines []int // where each item's row starts, from 1
	Asks  bool  // some row asks for the owner

	gateLines []int // of the rows that limit replies, each of which adds an item when it is sealed
}

// LinesInBatch returns the line of each of the n items of the batch that p became.
// It is 0 for an item that was there before, in a waiting batch that p joined.
func (p Plan) LinesInBatch(n int) []int {
	own := slices.Concat(p.Lines, p.gateLines)
	return append(make([]int, max(n-len(own), 0)), own...)
}

// Read returns the whole plan or, if any row is bad, an error that names the
// lines. A relative path to an image starts from dir. A time with no offset is
// read in zone, and is refused if that is nil.
func Read(file io.Reader, dir string, zone *time.Location) (Plan, error) {
	text, err := textfile.Read(file, MaxMiB)
	if err != nil {
		return Plan{}, err
	}
	r := reader{zone: zone, dir: cmp.Or(dir, ".")}
	// To find a repeated name here would mean remembering every name of a row that is far too large.
	rows := jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowDuplicateNames(true))
	for {
		value, start, err := nextRow(rows)
		before := strings.TrimSuffix(text, strings.TrimLeft(text[start:], ", \t\n"))
		line := 1 + strings.Count(before, "\n")
		if bad, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			r.faults.Add(explain(text, line, bad))
		} else if err != nil && !errors.Is(err, io.EOF) {
			return Plan{}, err
		}
		// After an error, where the next row starts can no longer be told.
		if err != nil || !r.add(line, value) {
			return r.result()
		}
	}
}

// explain words what is wrong with the JSON of the row that starts on a line of text, and
// returns the line to name.
func explain(text string, line int, bad *jsontext.SyntacticError) (int, error) {
	if errors.Is(bad, io.ErrUnexpectedEOF) {
		last := 1 + strings.Count(strings.TrimRight(text, " \t\n"), "\n")
		return min(line, last), errors.New("the file ends before this row, or the array, is closed")
	}
	at := min(int(bad.ByteOffset), len(text))
	cause := cmp.Or(usualMistake(text[:at], text[at:]), bad.Err.Error())
	badLine := 1 + strings.Count(text[:at], "\n")
	if badLine > line {
		return line, fmt.Errorf("the row that starts here is not JSON: on line %d, %s", badLine, cause)
	}
	return badLine, errors.New("not JSON: " + cause)
}

// usualMistake names the ways in which a model or a script strays from JSON, from
// the text on either side of the error.
func usualMistake(before, after string) string {
	next := strings.TrimLeft(after, ", \t\n")
	isAtComma := strings.HasPrefix(after, ",") || strings.HasSuffix(strings.TrimSpace(before), ",")
	switch {
	case strings.HasPrefix(after, "/"), strings.HasPrefix(after, "#"):
		return "JSON has no comments"
	case strings.HasPrefix(after, "NaN"), strings.HasPrefix(after, "Infinity"):
		return "JSON has no NaN or Infinity; write null"
	case isAtComma && (next == "" || next[0] == '}' || next[0] == ']'), strings.HasPrefix(after, ",\n"):
		return "remove the trailing comma"
	}
	return textfile.Stray(after)
}

// nextRow returns the next row and the end of what came before it, or io.EOF.
// It passes over the brackets of an array of rows.
func nextRow(d *jsontext.Decoder) (row jsontext.Value, start int64, err error) {
	for ; err == nil; _, err = d.ReadToken() {
		start = d.InputOffset()
		kind, inArray := d.PeekKind(), d.StackDepth() > 0
		if isBracket := kind == '[' && !inArray || kind == ']' && inArray; !isBracket {
			row, err = d.ReadValue()
			break
		}
	}
	return row, start, err
}

// FromRows is like [Read] for rows that count as its lines. It opens no file, so
// the plan may come from someone who has no right to this machine's.
func FromRows(rows []jsontext.Value, zone *time.Location) (Plan, error) {
	if len(rows) > MaxItems {
		return Plan{}, ErrTooLarge
	}
	r := reader{zone: zone}
	for i, value := range rows {
		if !r.add(i+1, value) {
			break
		}
	}
	return r.result()
}

// A reader collects the items of a plan, and what is wrong with its rows.
type reader struct {
	zone *time.Location
	dir  string // "" if no file may be opened

	plan       Plan
	faults     textfile.Faults
	values     int   // in the rows so far
	imageBytes int64 // read from files so far
}

// add reads a row, and reports whether to read on.
func (r *reader) add(line int, value jsontext.Value) bool {
	if r.values += bytes.Count(value, []byte(",")); r.values <= MaxValues {
		if err := r.readRow(line, value); err != nil {
			r.faults.Add(line, err)
		}
	}
	if r.values > MaxValues || len(r.plan.Items) > MaxItems {
		r.faults.Add(line, ErrTooLarge)
		return false
	}
	return !r.faults.Full()
}

func (r *reader) result() (Plan, error) {
	if err := r.faults.Err(); err != nil {
		return Plan{}, err
	}
	if len(r.plan.Items) == 0 {
		return Plan{}, errors.New("it has no rows")
	}
	return r.plan, nil
}
