package migrate

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/internal/ledger"
)

var (
	// rowHeader is how both releases begin a row, with its type and its batch.
	rowHeader = regexp.MustCompile(`^\{"v":\d,"at":"[^"]+","type":"([a-z]+)",(?:"batch":"([^"]+)")?`)
	// rowStart matches the start of a row, also one that a tool has put spaces in.
	rowStart = regexp.MustCompile(`"v"\s*:\s*\d+\s*,\s*"at"`)
	// readableField finds what a damaged row was about.
	readableField = regexp.MustCompile(`"(type|batch|did)":"([0-9A-Za-z:.%_-]+)"`)
)

// trim removes what an editor may have put around a row.
func trim(row []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(row, []byte("\ufeff"))) }

// batchOf returns the batch that a row is about, or "".
func batchOf(row []byte) string {
	row = trim(row)
	if m := rowHeader.FindSubmatch(row[:min(len(row), 128)]); m != nil && len(m[2]) > 0 {
		return string(m[2])
	}
	var about struct {
		Batch string `json:"batch"`
	}
	_ = json.Unmarshal(row, &about) // decode reports a damaged row.
	return about.Batch
}

// decode reads a row that is not blank. It is today's entry with a version, "v".
func decode(row []byte) (*ledger.Entry, error) {
	var old struct {
		V int `json:"v"`
		ledger.Entry
	}
	err := json.Unmarshal(row, &old)
	switch {
	case old.V > 2:
		return nil, fmt.Errorf("%w (the row has format %d)", ledger.ErrNewerFormat, old.V)
	case err != nil:
		return nil, err
	case old.V < 1:
		return nil, errors.New("it has no format version")
	}
	e := &old.Entry
	e.At = e.At.UTC()
	return e, e.Validate()
}

// isTorn reports whether a last row with no newline stops short of its end. It was
// never synced, so nothing was sent on the strength of it. One that gets to its
// end may be a claim whose newline was damaged.
func isTorn(row []byte) bool {
	_, err := jsontext.NewDecoder(bytes.NewReader(row)).ReadValue()
	return err != nil
}

// looksLikeRows reports whether data holds the start of a row, or is the first few
// bytes of one, or the zeros that a power cut leaves in place of one.
func looksLikeRows(data []byte) bool {
	data = bytes.TrimRight(data, "\x00")
	return rowStart.Match(data) || bytes.HasPrefix([]byte(`{"v":1,"at"`), data) || bytes.HasPrefix([]byte(`{"v":2,"at"`), data)
}

// cutShort reads the header of a row that is sound as far as it goes. Any other
// damage may have run over a newline and into the next row.
func cutShort(row []byte) (kind ledger.Type, batch string, ok bool) {
	m := rowHeader.FindSubmatch(row)
	_, err := jsontext.NewDecoder(bytes.NewReader(row)).ReadValue()
	if m == nil || !errors.Is(err, io.ErrUnexpectedEOF) {
		return "", "", false
	}
	return ledger.Type(m[1]), string(m[2]), true
}

// newLoss returns what can still be read of a damaged row.
func newLoss(line int, row []byte, cause error) ledger.Loss {
	found := map[string]string{}
	for _, m := range readableField.FindAllSubmatch(row, -1) {
		if name := string(m[1]); found[name] == "" {
			found[name] = string(m[2])
		}
	}
	if found["batch"] != "" {
		found["did"] = "" // It is from a mention, not a verdict.
	}
	return ledger.Loss{Seq: int64(line), Type: found["type"], Batch: found["batch"], DID: found["did"], Cause: cause.Error()}
}
