package filestore

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// repairSuffix ends the name of the file that a repair will put in the ledger's place.
const repairSuffix = ".repairing"

// Repair sets the damaged rows of the ledger at path aside, and leaves lost
// entries in the place of each. They bear the time of the row before them, or
// else now: a later one would make the batches around them look expired.
func Repair(ctx context.Context, path string, now time.Time) (losses []Loss, err error) {
	defer func(name string) { err = named(name, err) }(path)
	if path, err = resolve(path); err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errNotRegular
	}
	unlock, err := lock(ctx, path)
	if err != nil {
		return nil, err
	}
	defer unlock()

	repaired := path + repairSuffix
	defer os.Remove(repaired)
	losses, damaged, err := rewrite(ctx, path, repaired, now)
	if err != nil || len(losses) == 0 {
		return nil, err
	}
	if err := appendSynced(path+asideSuffix, damaged); err != nil {
		return nil, err
	}
	if err := replace(path, repaired); err != nil {
		return nil, err
	}
	return losses, nil
}

func rewrite(ctx context.Context, from, to string, now time.Time) (losses []Loss, damaged []byte, err error) {
	in, err := os.Open(from)
	if err != nil {
		return nil, nil, err
	}
	defer in.Close()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, nil, err
	}
	defer out.Close()

	w, lines, open, isLedger := bufio.NewWriter(out), newLines(in, 0, math.MaxInt64), newOpenBatches(now), false
	for n := 1; ctx.Err() == nil; n++ {
		line, err := lines.next()
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, nil, err
		}
		if len(line) == 0 {
			break
		}
		line = bytes.TrimSuffix(line, []byte("\n"))
		e, err := journal.Decode(line)
		isLedger = isLedger || e != nil || bytes.Contains(line, []byte(rowStart))
		switch {
		case errors.Is(err, journal.ErrNewerFormat):
			return nil, nil, fmt.Errorf("line %d: %w", n, err)
		case err != nil:
			loss := salvage(n, line, errors.Unwrap(err))
			losses, damaged = append(losses, loss), append(append(damaged, line...), '\n')
			if line, err = loss.rows(open.now, open.suspects(line)); err != nil {
				return nil, nil, err
			}
		case e != nil:
			open.apply(e)
		}
		_, _ = w.Write(line) // Flush reports the error.
		_ = w.WriteByte('\n')
	}
	if len(losses) > 0 && !isLedger {
		return nil, nil, errNotLedger
	}
	return losses, damaged, errors.Join(ctx.Err(), w.Flush(), out.Sync())
}
