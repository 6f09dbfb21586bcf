package migrate

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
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

// A translation turns the old rows into entries, in order. Beside that it folds
// the rows as they are into batches, to learn each batch's receipt.
type translation struct {
	*Upgrade
	emit func(*ledger.Entry) error
	now  time.Time

	line     int       // the number of the current row
	at       time.Time // of the latest sound row, or else now
	isLedger bool      // some row has looked like one of a ledger

	open     map[string]*ledger.Batch // those whose receipts may yet change
	archived map[string]*ledger.Entry // the claims of archivedBatch that await their outcomes
	written  map[string]bool          // the URIs in the outcomes so far
}

func (u *Upgrade) translate(now time.Time, emit func(*ledger.Entry) error) error {
	t := &translation{Upgrade: u, emit: emit, now: now, at: now, open: map[string]*ledger.Batch{}, archived: map[string]*ledger.Entry{}, written: map[string]bool{}}
	for row, err := range u.old.Rows {
		if err != nil {
			return err
		}
		t.line++
		if err := t.row(row); err != nil {
			return err
		}
		u.progress("reading rows", t.line, u.rows)
	}
	for _, b := range t.open {
		if err := t.noteReceipt(b); err != nil {
			return err
		}
	}
	for row := range bytes.Lines(u.old.SetAside) {
		if err := t.keepDamaged(trim(row), "it was set aside before the ledger was upgraded"); err != nil {
			return err
		}
	}
	if len(u.losses) == 0 {
		return nil
	}
	if !t.isLedger {
		return errNotLedger
	}
	return emit(ledger.PauseAfterLosses(now, len(u.losses)))
}

func (t *translation) row(line []byte) error {
	row := trim(line)
	if len(row) == 0 {
		return nil
	}
	e, err := decode(row)
	t.isLedger = t.isLedger || err == nil || looksLikeRows(row)
	switch {
	case err == nil:
		t.at = e.At
		return t.entry(e)
	case errors.Is(err, ledger.ErrNewerFormat):
		return fmt.Errorf("line %d: %w", t.line, err)
	case t.isLedger && !bytes.HasSuffix(line, []byte("\n")) && isTorn(row):
		return t.keepDamaged(row, "a crash cut it short before it was synced")
	case t.repair:
		return t.lose(row, err)
	case !t.isLedger:
		return fmt.Errorf("%w, or else %w: line %d: %w", errNotLedger, ledger.ErrDamaged, t.line, err)
	}
	return fmt.Errorf("%w: line %d: %w", ledger.ErrDamaged, t.line, err)
}

func (t *translation) entry(e *ledger.Entry) error {
	if e.Batch == archivedBatch {
		return t.restated(e)
	}
	if e.Type == ledger.TypeLost && e.Batch == "" {
		return t.upkeepRecord(e)
	}
	b := t.open[e.Batch]
	switch {
	case b != nil && e.Type == ledger.TypeSeal: // A line that is there twice.
		return t.closeIfLast(b)
	case b != nil:
		b.Apply(e)
	case e.Type == ledger.TypeSeal:
		b = ledger.NewBatch(e)
		t.open[b.ID] = b
		// A seal by MCP looks like a plan's, so only a plain request shows that a policy was given up.
		if e.Auto != "" || t.policies[e.Account] == nil {
			t.policies[e.Account] = map[string]bool{}
		}
		t.policies[e.Account][string(e.Policy)] = true
	}

	// An upgrade must not revive an approval that its owner saw expire.
	e.IgnoresPauses = e.Type == ledger.TypeApprove
	renewHashes(e, b)
	for _, r := range e.Results {
		t.written[r.URI] = true
	}
	for _, d := range e.Drafts {
		for _, cid := range d.Blobs {
			t.blobOwners[cid] = e.Account
		}
	}
	if b != nil {
		if err := t.closeIfLast(b); err != nil {
			return err
		}
	}
	return t.emit(e)
}

// closeIfLast lets go of b after its last row, unless a damaged row that is yet to
// come could have been about it.
func (t *translation) closeIfLast(b *ledger.Batch) error {
	if t.line < t.lastRow[b.ID] || t.repair && !b.Finished(t.at) {
		return nil
	}
	delete(t.open, b.ID)
	return t.noteReceipt(b)
}

func (t *translation) noteReceipt(b *ledger.Batch) (err error) {
	t.receipts[b.ID], err = hashReceipt(b, t.now)
	return err
}

// renewHashes gives e's operations the keys of this release, which leave out
// cashtags. Of an erased text it removes every hash, since one would confirm a
// guess. b is e's batch, or nil.
func renewHashes(e *ledger.Entry, b *ledger.Batch) {
	for i := range e.Drafts {
		d := &e.Drafts[i]
		if d.Erased {
			d.Key, e.Auto, d.Record = "", "", withoutCIDs(d.Record)
		} else {
			d.Key = d.Op.Key(e.Account)
		}
	}
	for i := range e.Writes {
		w := &e.Writes[i]
		if w.Erased {
			w.Key, w.CID, w.Record = "", erasedCID(w.CID), withoutCIDs(w.Record)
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

var cidField = regexp.MustCompile(`"cid":"b[a-z2-7]+"`)

// withoutCIDs is for an erased reply, whose parent may be an erased post too.
func withoutCIDs(record []byte) []byte {
	return cidField.ReplaceAll(record, []byte(`"cid":"`+ledger.ErasedCID+`"`))
}

// keepDamaged puts what is left of a row where erase can reach it.
func (t *translation) keepDamaged(row []byte, reason string) error {
	if len(row) == 0 {
		return nil
	}
	return t.emit(&ledger.Entry{At: t.at, Type: ledger.TypeLost, Text: string(row), Reason: reason})
}

// lose stands in for a damaged row. Its entries bear the time of the row before,
// since a later one would make the batches around them look expired.
func (t *translation) lose(row []byte, cause error) error {
	t.losses = append(t.losses, ledger.NewLoss(t.line, string(row), cause.Error()))
	for _, b := range t.suspects(row) {
		e := &ledger.Entry{At: t.at, Type: ledger.TypeLost, Batch: b.ID, Reason: "a row could not be read"}
		b.Apply(e)
		if err := t.emit(e); err != nil {
			return err
		}
	}
	return t.keepDamaged(row, "it could not be read")
}

// suspects returns the batches that a damaged row may have held a claim of. Unless
// it still says what it was, that is all which had something to send.
func (t *translation) suspects(row []byte) []*ledger.Batch {
	if kind, id, ok := cutShort(row); ok {
		b := t.open[id]
		switch {
		case slices.Contains([]ledger.Type{ledger.TypeSeal, ledger.TypeBot, ledger.TypeClear, ledger.TypeSkip, ledger.TypeLint}, kind):
			return nil
		case b != nil && kind == ledger.TypeOutcome && len(b.In(t.at, ledger.Unknown)) > 0:
			return nil // Its items stay unknown by themselves.
		case b != nil:
			return []*ledger.Batch{b}
		}
	}
	var all []*ledger.Batch
	for _, id := range slices.Sorted(maps.Keys(t.open)) {
		if b := t.open[id]; len(b.In(t.at, ledger.AwaitingApproval, ledger.Ready, ledger.Failed)) > 0 {
			all = append(all, b)
		}
	}
	return all
}

var (
	// rowHeader is how both releases begin a row, with its type and its batch.
	rowHeader = regexp.MustCompile(`^\{"v":\d,"at":"[^"]+","type":"([a-z]+)",(?:"batch":"([^"]+)")?`)
	// rowStart matches the start of a row, also one that a tool has put spaces in.
	rowStart = regexp.MustCompile(`"v"\s*:\s*\d+\s*,\s*"at"`)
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
	isCutShort := func(start string) bool { return strings.HasPrefix(start, string(data)) }
	return rowStart.Match(data) || isCutShort(`{"v":1,"at"`) || isCutShort(`{"v":2,"at"`)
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
