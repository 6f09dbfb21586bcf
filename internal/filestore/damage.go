package filestore

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"time"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// AsideSuffix ends the name of the file that keeps torn and damaged rows.
const AsideSuffix = ".damaged"

var errNotLedger = errors.New("it is not a bskyguard ledger")

// mend deals with a last line that has no newline. A whole row gets one. A torn
// row was never synced, so nothing was sent on the strength of it, and it is
// set aside.
func (s *Store) mend(f *os.File, tail []byte) error {
	if _, err := journal.Decode(tail); err == nil {
		return s.append(f, append(tail, '\n'))
	} else if errors.Is(err, journal.ErrNewerFormat) {
		return fmt.Errorf("line %d: %w", s.lines+1, err)
	}
	if s.lines == 0 && !startsRow(tail) {
		return fmt.Errorf("line 1: %w", errNotLedger)
	}
	if err := setAside(s.path, append(tail, '\n')); err != nil {
		return err
	}
	return errors.Join(f.Truncate(s.offset), f.Sync())
}

// startsRow reports whether a crash could have left b at the start of a row.
func startsRow(b []byte) bool {
	start := []byte(`{"v":`)
	return b[0] == 0 || bytes.HasPrefix(b, start) || bytes.HasPrefix(start, b)
}

func setAside(path string, data []byte) error {
	f, err := os.OpenFile(path+AsideSuffix, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Sync(), f.Close(), syncDir(path))
}

// A Loss is a damaged row, and what could still be read of it.
type Loss struct {
	Line                    int
	Type, Batch, DID, Cause string
}

// Repair sets the damaged rows of the ledger at path aside, and leaves a lost
// entry in the place of each.
func Repair(ctx context.Context, path string, now time.Time) (losses []Loss, err error) {
	defer func(name string) { err = named(name, err) }(path)
	if path, err = resolve(path); err != nil {
		return nil, err
	}
	unlock, err := lock(ctx, path)
	if err != nil {
		return nil, err
	}
	defer unlock()

	repaired := path + ".repairing"
	defer os.Remove(repaired)
	losses, damaged, err := rewrite(path, repaired, now)
	if err != nil || len(losses) == 0 {
		return nil, err
	}
	if err := setAside(path, damaged); err != nil {
		return nil, err
	}
	return losses, errors.Join(os.Rename(repaired, path), syncDir(path))
}

func rewrite(from, to string, now time.Time) (losses []Loss, damaged []byte, err error) {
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

	w, lines, isLedger := bufio.NewWriter(out), newLines(in, 0), false
	for n := 1; ; n++ {
		line, err := lines.next()
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, nil, err
		}
		if len(line) == 0 {
			break
		}
		line = bytes.TrimSuffix(line, []byte("\n"))
		e, err := journal.Decode(line)
		isLedger = isLedger || e != nil || bytes.Contains(line, []byte(`"v":`))
		if errors.Is(err, journal.ErrNewerFormat) {
			return nil, nil, fmt.Errorf("line %d: %w", n, err)
		} else if err != nil {
			loss := salvage(n, line, errors.Unwrap(err))
			losses, damaged = append(losses, loss), append(append(damaged, line...), '\n')
			if line, err = loss.entry(now).Encode(); err != nil {
				return nil, nil, err
			}
		}
		_, _ = w.Write(line) // Flush reports the error.
		_ = w.WriteByte('\n')
	}
	if len(losses) > 0 && !isLedger {
		return nil, nil, errNotLedger
	}
	return losses, damaged, errors.Join(w.Flush(), out.Sync())
}

var salvageable = regexp.MustCompile(`"(type|batch|did)":"([0-9A-Za-z:.%_-]+)"`)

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

// entry names the batch unless the row was an outcome, whose loss leaves its
// items unknown by itself.
func (l Loss) entry(now time.Time) journal.Entry {
	e := journal.Entry{At: now, Type: journal.TypeLost, Reason: l.Cause}
	if l.Type != string(journal.TypeOutcome) {
		e.Batch = l.Batch
	}
	return e
}
