package migrate

import (
	"bufio"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
)

// An archive is a file that 0.2's compact moved rows to. It is an old ledger
// itself, and is upgraded when something opens it.
//
// Compact announced it in the ledger, wrote it under its pending name, confirmed
// it as it took the rows out of the ledger, and then gave it its name.
type archive struct{ path, id string }

func (a archive) pending() string { return a.path + "." + a.id + ".pending" }

// TidyArchives finishes or takes back what a killed compact left, which this
// release would not find. It must come before the new ledger takes effect.
func (u *Upgrade) TidyArchives() error {
	for a, isConfirmed := range u.archives {
		if _, err := os.Lstat(a.pending()); err != nil {
			continue // Nothing was left, or not on this machine.
		}
		if !isConfirmed { // The ledger still has its rows.
			if err := os.Remove(a.pending()); err != nil {
				return err
			}
			continue
		}
		if _, err := os.Lstat(a.path); err == nil {
			return fmt.Errorf("the archive in %s cannot be given its name: move %s out of the way", a.pending(), a.path)
		}
		if err := errors.Join(os.Rename(a.pending(), a.path), syncDir(a.path)); err != nil {
			return err
		}
	}
	return nil
}

// archiveEntries emits e, which names an archive, and then the records that the archive's
// writes left, so that an audit knows them. One that cannot be read leaves none.
func (t *translation) archiveEntries(e *ledger.Entry) error {
	f, err := os.Open(e.Target)
	if err != nil {
		return t.emit(e)
	}
	defer f.Close()
	began, erased, kept := e.At, map[string]bool{}, map[syntax.DID]map[string]string{}
	lines := bufio.NewScanner(f)
	lines.Buffer(nil, math.MaxInt32)
	for lines.Scan() {
		row, err := decode(trim(lines.Bytes()))
		if err != nil {
			return t.emit(e)
		}
		if row.At.Before(began) {
			began = row.At
		}
		for _, w := range row.Writes {
			erased[w.URI(row.Account).String()] = w.Erased
		}
		for _, r := range row.Results {
			if row.Type != ledger.TypeOutcome || r.URI == "" || t.written[r.URI] { // What stayed in the ledger is newer.
				continue
			}
			account := syntax.DID(syntax.ATURI(r.URI).Authority().String())
			if kept[account] == nil {
				kept[account] = map[string]string{}
			}
			if erased[r.URI] {
				r.CID = ledger.ErasedCID
			}
			kept[account][r.URI] = r.CID
		}
	}
	if lines.Err() != nil {
		return t.emit(e)
	}
	for _, account := range slices.Sorted(maps.Keys(kept)) {
		if err := t.emit(&ledger.Entry{At: e.At, Type: ledger.TypeKept, Account: account, Records: kept[account]}); err != nil {
			return err
		}
	}
	e.Began = began
	return t.emit(e)
}
