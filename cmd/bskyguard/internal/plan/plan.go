// Package plan reads the items that an agent in any language wants to send:
// JSON objects, one after another or in an array. docs/plans.md gives the format.
package plan

import (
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
func Read(r io.Reader, dir string, zone *time.Location) (Plan, error) {
	text, err := textfile.Read(r, MaxMiB)
	if err != nil {
		return Plan{}, err
	}
	b := builder{files: imageFiles{allowed: true, dir: dir}, zone: zone}
	rows := scanner{text: text, decoder: newDecoder(strings.NewReader(text)), line: 1}
	for {
		value, err := rows.next()
		if errors.Is(err, io.EOF) {
			return b.result()
		}
		if err != nil {
			b.faults.Add(rows.line, err)
			return b.result() // Where the next row starts can no longer be told.
		}
		if !b.add(rows.line, value) {
			return b.result()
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
	b := builder{zone: zone}
	for i, value := range rows {
		if !b.add(i+1, value) {
			break
		}
	}
	return b.result()
}

// A builder collects the items of a plan, and what is wrong with its rows.
type builder struct {
	plan   Plan
	files  imageFiles
	zone   *time.Location
	faults textfile.Faults
}

// add reads a row, and reports whether to read on.
func (b *builder) add(line int, value jsontext.Value) bool {
	r, err := parseRow(value, &b.files)
	var items []batchctx.Item
	if err == nil {
		items, err = r.read(b.zone)
	}
	if err != nil {
		b.faults.Add(line, err)
		return !b.faults.Full()
	}
	b.plan.Asks = b.plan.Asks || r.has("ask")
	if r.has("replies") {
		b.plan.gateLines = append(b.plan.gateLines, line)
	}
	if len(b.plan.Items)+len(items) > MaxItems {
		b.faults.Add(line, errTooMany)
		return false
	}
	for _, item := range items {
		b.plan.Items, b.plan.Lines = append(b.plan.Items, item), append(b.plan.Lines, line)
	}
	return true
}

func (b *builder) result() (Plan, error) {
	if err := b.faults.Err(); err != nil {
		return Plan{}, err
	}
	if len(b.plan.Items) == 0 {
		return Plan{}, errors.New("it has no rows")
	}
	return b.plan, nil
}
