package migrate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/internal/ledger"
)

// archivedBatch is the batch, with no seal, of the rows in which 0.2's compact
// restated the replies and the label checks of what it archived.
const archivedBatch = "archived"

var errNotLedger = errors.New("it is not a bskyguard ledger")

// A step is a part of the new ledger.
type step struct {
	entries []*ledger.Entry
	// batches are those whose last entries it has, folded from the rows as they were.
	batches map[string]*ledger.Batch
	line    int // the number of its last row
}

// A translation turns the old rows into entries, in order.
type translation struct {
	*Upgrade
	step // that is being filled

	emitted  int64
	at       time.Time // of the latest sound row
	isLedger bool      // some row has looked like one of a ledger

	open     map[string]*ledger.Batch // those that have more rows
	archived map[string]*ledger.Entry // the claims of archivedBatch that await their outcomes
	written  map[string]bool          // the URIs in the outcomes so far
}

func (u *Upgrade) translate(ctx context.Context, pass func(step) error) error {
	t := &translation{Upgrade: u, at: u.started, open: map[string]*ledger.Batch{}, archived: map[string]*ledger.Entry{}, written: map[string]bool{}}
	t.batches = map[string]*ledger.Batch{}
	size := 0
	for row, err := range u.old.Rows {
		if err != nil {
			return err
		}
		if err := t.row(ctx, row); err != nil {
			return err
		}
		// A decoded entry takes about a kilobyte, however short its row is.
		if size += max(len(row), 1<<10); size >= ledger.BytesPerImport {
			size = 0
			if err := t.endStep(pass); err != nil {
				return err
			}
		}
	}
	if !t.isLedger && len(t.damage.Losses) > 0 {
		return errNotLedger
	}
	for row := range bytes.Lines(u.old.SetAside) {
		t.keepDamaged(trim(row), "it was set aside before the ledger was upgraded")
	}
	maps.Copy(t.batches, t.open) // Their last rows were damaged.
	return t.endStep(pass)
}

func (t *translation) endStep(pass func(step) error) error {
	for _, e := range t.entries {
		if err := e.SetBody(); err != nil { // Storing is the slowest part, and would otherwise do this too.
			return err
		}
	}
	ended := t.step
	t.entries, t.batches = nil, map[string]*ledger.Batch{}
	return pass(ended)
}

func (t *translation) emit(e *ledger.Entry) {
	t.entries = append(t.entries, e)
	t.emitted++
}

func (t *translation) row(ctx context.Context, line []byte) error {
	t.line++
	row := trim(line)
	if len(row) == 0 {
		return nil
	}
	e, err := decode(row)
	t.isLedger = t.isLedger || err == nil || looksLikeRows(row)
	switch {
	case err == nil:
		t.entry(ctx, e)
	case errors.Is(err, ledger.ErrNewerFormat):
		return fmt.Errorf("line %d: %w", t.line, err)
	case t.isLedger && !bytes.HasSuffix(line, []byte("\n")) && syntaxError(row) != nil:
		// It was never synced, so nothing was sent on the strength of it. One that gets
		// to its end may be a claim whose newline was damaged.
		t.keepDamaged(row, "a crash cut it short before it was synced")
	case t.options.Repair:
		t.lose(row, err)
	case !t.isLedger:
		return fmt.Errorf("%w, or else %w: line %d: %w", errNotLedger, ledger.ErrDamaged, t.line, err)
	default:
		return fmt.Errorf("%w: line %d: %w", ledger.ErrDamaged, t.line, err)
	}
	return nil
}

func (t *translation) entry(ctx context.Context, e *ledger.Entry) {
	t.at = e.At
	switch b := t.open[e.Batch]; {
	case e.Batch == archivedBatch:
		t.restated(e)
	case e.Batch == "" && e.Type == ledger.TypeLost:
		t.upkeepRecord(ctx, e)
	case b != nil && e.Type == ledger.TypeSeal: // A line that is there twice.
	case b != nil:
		b.Apply(e)
		t.renew(e)
	case e.Type == ledger.TypeSeal:
		t.open[e.Batch] = ledger.NewBatch(e)
		// A seal by MCP looks like a plan's, so only a plain request shows that a policy was given up.
		if e.Auto != "" || t.policies[e.Account] == nil {
			t.policies[e.Account] = map[string]bool{}
		}
		t.policies[e.Account][string(e.Policy)] = true
		t.renew(e)
	default:
		t.renew(e)
	}
	if b := t.open[e.Batch]; b != nil && t.line == t.lastRow[b.ID] {
		t.batches[b.ID] = b
		delete(t.open, b.ID)
	}
}

// renew emits an ordinary row in today's form.
func (t *translation) renew(e *ledger.Entry) {
	for _, r := range e.Results {
		t.written[r.URI] = true
	}
	for _, d := range e.Drafts {
		for _, cid := range d.Blobs {
			t.blobOwners[cid] = e.Account
		}
	}
	// An upgrade must not revive an approval that its owner saw expire.
	e.IgnoresPauses = e.Type == ledger.TypeApprove
	renewHashes(e, t.open[e.Batch])
	t.emit(e)
}

// renewHashes gives e's operations the keys of this release, which leave out
// cashtags. Of an erased text it removes every hash, since one would confirm a
// guess. b is e's batch, or nil.
func renewHashes(e *ledger.Entry, b *ledger.Batch) {
	for i := range e.Drafts {
		d := &e.Drafts[i]
		if d.Erased {
			d.Key, e.Auto, d.Record = "", "", ledger.WithoutCIDs(d.Record, nil)
		} else {
			d.Key = d.Op.Key(e.Account)
		}
	}
	for i := range e.Writes {
		w := &e.Writes[i]
		if w.Erased {
			w.Key, w.CID, w.Record = "", erasedCID(w.CID), ledger.WithoutCIDs(w.Record, nil)
		} else {
			w.Key = w.Op.Key(e.Account)
		}
	}
	for n, i := range e.Items {
		if b != nil && n < len(e.Results) && 0 <= i && i < len(b.Items) && b.Items[i].Erased {
			e.Results[n].CID = erasedCID(e.Results[n].CID)
		}
	}
}

// erasedCID keeps the absence of a CID, as in a message.
func erasedCID(cid string) string {
	if cid == "" {
		return ""
	}
	return ledger.ErasedCID
}

// keepDamaged puts what is left of a row where erase can reach it.
func (t *translation) keepDamaged(row []byte, reason string) {
	if len(row) > 0 {
		t.emit(&ledger.Entry{At: t.at, Type: ledger.TypeLost, Text: string(row), Reason: reason})
	}
}

// lose notes a damaged row. Its batch is known only if it is sound as far as it goes,
// since any other damage may have run over a newline and into the next row.
func (t *translation) lose(row []byte, cause error) {
	var batch string
	if m := rowHeader.FindSubmatch(row); m != nil && errors.Is(syntaxError(row), io.ErrUnexpectedEOF) {
		batch = string(m[1])
	} else {
		t.damage.Unplaced = t.emitted + 1
	}
	t.damage.Lose(t.line, batch, string(row), cause.Error())
}

var (
	// rowHeader is how both releases begin a row, with its batch if it has one.
	rowHeader = regexp.MustCompile(`^\{"v":\d,"at":"[^"]+","type":"[a-z]+",(?:"batch":"([^"]+)"|"[^b])`)
	// rowStart matches the start of a row, also one that a tool has put spaces in.
	rowStart = regexp.MustCompile(`"v"\s*:\s*\d+\s*,\s*"at"`)
)

// trim removes what an editor may have put around a row.
func trim(row []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(row, []byte("\ufeff"))) }

// batchOf returns the batch that a row is about, or "".
func batchOf(row []byte) string {
	row = trim(row)
	if m := rowHeader.FindSubmatch(row[:min(len(row), 128)]); m != nil && len(m[1]) > 0 {
		return string(m[1])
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

// syntaxError returns why row does not begin with a whole JSON value, or nil.
func syntaxError(row []byte) error {
	_, err := jsontext.NewDecoder(bytes.NewReader(row)).ReadValue()
	return err
}

// looksLikeRows reports whether data holds the start of a row, or is the first few
// bytes of one, or the zeros that a power cut leaves in place of one.
func looksLikeRows(data []byte) bool {
	data = bytes.TrimRight(data, "\x00")
	isCutShort := func(start string) bool { return strings.HasPrefix(start, string(data)) }
	return rowStart.Match(data) || isCutShort(`{"v":1,"at"`) || isCutShort(`{"v":2,"at"`)
}
