package filestore

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// A Loss is a damaged row, and what could still be read of it.
type Loss struct {
	Line                    int
	Type, Batch, DID, Cause string
}

var (
	salvageable = regexp.MustCompile(`"(type|batch|did)":"([0-9A-Za-z:.%_-]+)"`)
	header      = regexp.MustCompile(`^\{"v":\d,"at":"[^"]+","type":"([a-z]+)",(?:"batch":"([^"]+)")?`)
)

func salvage(n int, line []byte, cause error) Loss {
	found := map[string]string{}
	for _, m := range salvageable.FindAllSubmatch(line, -1) {
		if name := string(m[1]); found[name] == "" {
			found[name] = string(m[2])
		}
	}
	if found["batch"] != "" {
		found["did"] = "" // It is from a mention, not a verdict.
	}
	return Loss{Line: n, Type: found["type"], Batch: found["batch"], DID: found["did"], Cause: cause.Error()}
}

// rows returns what stands in for the damaged row: a lost entry for each of
// batches, or else one that names none.
func (l Loss) rows(now time.Time, batches []string) (_ []byte, err error) {
	if len(batches) == 0 {
		batches = []string{""}
	}
	rows := make([][]byte, len(batches))
	for i, id := range batches {
		if rows[i], err = (journal.Entry{At: now, Type: journal.TypeLost, Batch: id, Reason: l.Cause}).Encode(); err != nil {
			return nil, err
		}
	}
	return bytes.Join(rows, []byte("\n")), nil
}

// openBatches follows the batches that the next row could claim items of.
type openBatches struct {
	byID map[string]*journal.Batch
	now  time.Time // of the latest sound row
}

func newOpenBatches(now time.Time) *openBatches {
	return &openBatches{map[string]*journal.Batch{}, now}
}

func (o *openBatches) apply(e *journal.Entry) {
	o.now = e.At
	b := o.byID[e.Batch]
	switch {
	case b != nil:
		b.Apply(e)
	case e.Type == journal.TypeSeal:
		b = journal.NewBatch(e)
		o.byID[b.ID] = b
	default:
		return
	}
	if len(b.In(o.now, journal.Sent, journal.Refused, journal.Rejected)) == len(b.Items) {
		delete(o.byID, b.ID)
	}
}

// suspects returns the batches that a damaged line may have held a claim of.
// Unless it is one row that still says what it was, that is all of them.
func (o *openBatches) suspects(line []byte) []string {
	if kind, batch, ok := cutShort(journal.Trim(line)); ok {
		switch kind {
		case journal.TypeSeal, journal.TypeBot, journal.TypeClear, journal.TypeSkip, journal.TypeLint:
			return nil
		case journal.TypeOutcome:
			// Its items stay unknown by themselves, unless its claim is gone too.
			if len(o.having(batch, journal.Unknown)) > 0 {
				return nil
			}
		}
		if o.byID[batch] != nil {
			return []string{batch}
		}
	}
	return o.having("", journal.AwaitingApproval, journal.Ready, journal.Failed)
}

// having returns the open batches that have an item in one of states. If only is
// not empty, it looks at that batch alone.
func (o *openBatches) having(only string, states ...journal.State) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(o.byID)), func(id string) bool {
		return only != "" && id != only || len(o.byID[id].In(o.now, states...)) == 0
	})
}

// cutShort reads the start of a line that is sound as far as it goes. Any other
// damage may have run over a newline and into the next row.
func cutShort(line []byte) (kind journal.Type, batch string, ok bool) {
	m := header.FindSubmatch(line)
	_, err := jsontext.NewDecoder(bytes.NewReader(line)).ReadValue()
	if m == nil || !errors.Is(err, io.ErrUnexpectedEOF) {
		return "", "", false
	}
	return journal.Type(m[1]), string(m[2]), true
}
