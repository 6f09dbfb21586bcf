// Package plan reads the items that an agent in any language wants to send:
// JSON objects, one after another or in an array. docs/plans.md gives the format.
package plan

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/textfile"
)

// The limits of one plan.
const (
	MaxMiB   = 16
	MaxItems = operation.MaxOps
)

// A Plan is the items of one batch.
type Plan struct {
	Items []batchctx.Item
	Lines []int // where each item's row starts, from 1

	// Warnings name, by line, the fields that became labels although they may
	// have been meant to change a post.
	Warnings []string
}

// Read returns the whole plan or, if any row is bad, an error that names the
// lines. It opens no file, so the plan may come from someone who has no right
// to this machine's.
func Read(r io.Reader) (Plan, error) { return read(r, &imageFiles{}) }

// ReadWithFiles is like [Read], but the plan may name images by their paths. A
// relative path starts from dir.
func ReadWithFiles(r io.Reader, dir string) (Plan, error) {
	return read(r, &imageFiles{allowed: true, dir: dir})
}

func read(r io.Reader, files *imageFiles) (Plan, error) {
	text, err := textfile.Read(r, MaxMiB)
	if err != nil {
		return Plan{}, err
	}
	var (
		p      Plan
		faults textfile.Faults
		rows   = scanner{text: text, decoder: jsontext.NewDecoder(strings.NewReader(text)), line: 1}
	)
	for !faults.Full() {
		value, err := rows.next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			faults.Add(rows.line, err)
			break // Where the next row starts can no longer be told.
		}
		items, warnings, err := readRow(value, files)
		if err != nil {
			faults.Add(rows.line, err)
		}
		if len(p.Items)+len(items) > MaxItems {
			faults.Add(rows.line, fmt.Errorf("a plan holds at most %d items; split it", MaxItems))
			break
		}
		for _, warning := range warnings {
			p.Warnings = append(p.Warnings, fmt.Sprintf("line %d: %s", rows.line, warning))
		}
		for _, item := range items {
			p.Items, p.Lines = append(p.Items, item), append(p.Lines, rows.line)
		}
	}
	if err := faults.Err(); err != nil {
		return Plan{}, err
	}
	if len(p.Items) == 0 {
		return Plan{}, errors.New("it has no rows")
	}
	return p, nil
}
