// Package plan reads the items that an agent in any language wants to send:
// JSON objects, one after another or in an array. docs/plans.md gives the format.
package plan

import (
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

	// maxRecordMiB leaves room for indentation. The seal applies the platform's limit.
	maxRecordMiB = 2
)

var errTooMany = fmt.Errorf("a plan holds at most %d items; split it", MaxItems)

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
	r := reader{zone: zone, opensFiles: true, dir: dir}
	rows := scanner{text: text, decoder: newDecoder(strings.NewReader(text)), line: 1}
	for {
		value, err := rows.next()
		if err != nil && !errors.Is(err, io.EOF) {
			r.faults.Add(rows.line, err)
		}
		// After an error, where the next row starts can no longer be told.
		if err != nil || !r.add(rows.line, value) {
			return r.result()
		}
	}
}

// FromArray is like [Read] for one JSON array, whose rows count as its lines. It
// opens no file, so the plan may come from someone who has no right to this machine's.
func FromArray(array jsontext.Value, zone *time.Location) (Plan, error) {
	if len(array) > MaxMiB<<20 {
		return Plan{}, fmt.Errorf("it is over the limit of %d MiB; split it", MaxMiB)
	}
	rows, err := elements(array)
	if err != nil {
		return Plan{}, err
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
	zone       *time.Location
	opensFiles bool
	dir        string

	plan       Plan
	faults     textfile.Faults
	imageBytes int64 // read from files so far
}

// add reads a row, and reports whether to read on.
func (r *reader) add(line int, value jsontext.Value) bool {
	kind, fields, err := fieldsOf(value)
	row := &row{kind: kind, fields: fields, reader: r, err: err}
	items, err := row.read()
	if err != nil {
		r.faults.Add(line, err)
		return !r.faults.Full()
	}
	if len(r.plan.Items)+len(items) > MaxItems {
		r.faults.Add(line, errTooMany)
		return false
	}
	r.plan.Items = append(r.plan.Items, items...)
	r.plan.Lines = append(r.plan.Lines, slices.Repeat([]int{line}, len(items))...)
	r.plan.Asks = r.plan.Asks || row.has("ask")
	if row.has("replies") {
		r.plan.gateLines = append(r.plan.gateLines, line)
	}
	return true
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

// newDecoder leaves names that are given twice to whoever reads the object. To
// find them here would mean remembering every name of one that is far too large.
func newDecoder(r io.Reader) *jsontext.Decoder {
	return jsontext.NewDecoder(r, jsontext.AllowDuplicateNames(true))
}

// A scanner yields the rows of a plan and knows the line of each.
type scanner struct {
	text    string
	decoder *jsontext.Decoder
	offset  int // where the latest row starts
	line    int // of offset
}

// next returns the next row, or io.EOF.
func (s *scanner) next() (jsontext.Value, error) {
	for {
		rest := strings.TrimLeft(s.text[s.decoder.InputOffset():], ", \t\n")
		if start := len(s.text) - len(rest); rest != "" {
			s.offset, s.line = start, s.lineOf(start)
		}
		kind, inArray := s.decoder.PeekKind(), s.decoder.StackDepth() > 0
		if bracket := kind == '[' && !inArray || kind == ']' && inArray; !bracket {
			value, err := s.decoder.ReadValue()
			return value, s.explain(err)
		}
		if _, err := s.decoder.ReadToken(); err != nil {
			return nil, s.explain(err)
		}
	}
}

func (s *scanner) lineOf(offset int) int {
	return s.line + strings.Count(s.text[s.offset:max(s.offset, offset)], "\n")
}

func (s *scanner) explain(err error) error {
	bad, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the file ends before this row, or the array, is closed")
	}
	at := min(int(bad.ByteOffset), len(s.text))
	cause := cmp.Or(usualMistake(s.text[:at], s.text[at:]), bad.Err.Error())
	if line := s.lineOf(at); line != s.line {
		return fmt.Errorf("the row that starts here is not JSON: on line %d, %s", line, cause)
	}
	return fmt.Errorf("not JSON: %s", cause)
}

// usualMistake names the ways in which a model or a script strays from JSON, from
// the text on either side of the error.
func usualMistake(before, after string) string {
	next := strings.TrimLeft(after, ", \t\n")
	comma := strings.HasPrefix(after, ",") || strings.HasSuffix(strings.TrimSpace(before), ",")
	switch {
	case strings.HasPrefix(after, "/"), strings.HasPrefix(after, "#"):
		return "JSON has no comments"
	case strings.HasPrefix(after, "NaN"), strings.HasPrefix(after, "Infinity"):
		return "JSON has no NaN or Infinity; write null"
	case comma && (next == "" || next[0] == '}' || next[0] == ']'):
		return "remove the trailing comma"
	}
	return textfile.Stray(after)
}
