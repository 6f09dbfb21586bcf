package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/ledger/sqlite"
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

// restated translates a row of archivedBatch.
func (t *translation) restated(e *ledger.Entry) {
	switch claim := t.archived[e.Claim]; {
	case e.Type == ledger.TypeClaim:
		t.archived[e.Claim] = e
	case e.Type == ledger.TypeOutcome && claim != nil && len(e.Results) == len(claim.Writes):
		delete(t.archived, e.Claim)
		replies := map[string]string{}
		for n, w := range claim.Writes {
			replies[e.Results[n].URI] = w.Parent
		}
		t.emit(&ledger.Entry{At: e.At, Type: ledger.TypeKept, Account: claim.Account, Replies: replies})
	case e.ChecksOwnLabel():
		t.emit(&ledger.Entry{At: e.At, Type: ledger.TypeKept, Account: e.Account, LabelChecked: true})
	}
}

// upkeepRecord translates a lost row with no batch, in which 0.2 also recorded its
// archives and its erasures.
func (t *translation) upkeepRecord(ctx context.Context, e *ledger.Entry) {
	a := archive{e.Target, e.Labels["archive"]}
	if a.path == "" || a.id == "" {
		if strings.HasPrefix(e.Reason, "erase removed ") {
			e.Type = ledger.TypeErasure
		}
		t.emit(e)
		return
	}
	isConfirmed := !e.Until.IsZero()
	t.archives[a] = t.archives[a] || isConfirmed
	if isConfirmed {
		began, err := t.keepArchived(ctx, a.path, e.At)
		if err != nil && ctx.Err() == nil {
			t.options.log().Warn("an archive cannot be read, so the upgraded ledger will not know what was written before its end", "archive", a.path, "error", err)
		}
		t.emit(&ledger.Entry{At: e.At, Type: ledger.TypeArchive, Target: a.path, Until: e.Until, Began: began})
	}
}

// keepArchived emits what an audit and the rules on strangers need of an archive that was
// made at a time. It returns when its rows began.
func (t *translation) keepArchived(ctx context.Context, path string, at time.Time) (time.Time, error) {
	kept := map[syntax.DID]*ledger.Entry{}
	began, claims := at, map[string]*ledger.Entry{}
	err := readArchive(ctx, path, func(row *ledger.Entry) {
		if row.At.Before(began) {
			began = row.At
		}
		if row.Type == ledger.TypeClaim {
			claims[row.Claim] = row
		}
		c := claims[row.Claim]
		if c == nil || row.State != ledger.Sent || row.Batch != c.Batch || len(row.Results) != len(c.Writes) {
			return
		}
		delete(claims, row.Claim)
		k := cmp.Or(kept[c.Account], &ledger.Entry{At: at, Type: ledger.TypeKept, Account: c.Account, Records: map[string]string{}})
		kept[c.Account] = k
		for n, r := range row.Results {
			k.Contacts = append(k.Contacts, c.Writes[n].To...)
			if c.Writes[n].Erased {
				r.CID = erasedCID(r.CID)
			}
			if r.URI != "" && !t.written[r.URI] { // What stayed in the ledger is newer.
				k.Records[r.URI] = r.CID
			}
		}
	})
	if err != nil {
		return time.Time{}, err
	}
	for _, account := range slices.Sorted(maps.Keys(kept)) {
		k := kept[account]
		k.Contacts = slices.Compact(slices.Sorted(slices.Values(k.Contacts)))
		t.emit(k)
	}
	return began, nil
}

// readArchive visits the rows of an archive, upgraded or not, and leaves it as it is.
func readArchive(ctx context.Context, path string, visit func(*ledger.Entry)) error {
	if _, err := os.Stat(path); err != nil { // Opening it would make an empty one.
		return err
	}
	if !locate(path).isOld() {
		store, err := sqlite.Open(ctx, path)
		if err != nil {
			return err
		}
		return errors.Join(store.Entries(ctx, func(e *ledger.Entry) error { visit(e); return nil }), store.Close())
	}
	for line, err := range readRows(path, math.MaxInt64) {
		if err == nil && len(trim(line)) == 0 {
			continue
		}
		row, decodeErr := decode(trim(line))
		if err = cmp.Or(err, decodeErr); err != nil {
			return err
		}
		visit(row)
	}
	return nil
}
