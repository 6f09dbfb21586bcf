package ledgerfile_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func writeLedgerFile(t *testing.T, content string) (path string) {
	t.Helper()
	path = ledgertest.File(t)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func readLedgerFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func TestFileThatIsNoLedgerIsLeftAlone(t *testing.T) {
	for name, content := range map[string]string{
		"text":             "Dear owner,\nhello.\n",
		"one line":         "a secret with no newline",
		"a plan":           `{"text":"Hello"}` + "\n" + `{"text":"Again"}`,
		"JSON with a v":    `{"v":1,"name":"settings"}`,
		"cut JSON":         `{"v":1,"name":"sett`,
		"starts with zero": "\x00\x00\x00\x18ftypmp42",
		"UTF-16":           "\xff\xfe{\x00\"\x00v\x00\"\x00\n\x00",
	} {
		t.Run(name, func(t *testing.T) {
			path := writeLedgerFile(t, content)
			_, err := ledgerfile.Open(path)
			assert.ErrorContains(t, err, "not a bskyguard ledger")
			_, err = ledgerfile.Repair(t.Context(), path)
			assert.ErrorContains(t, err, "not a bskyguard ledger")
			assert.Equal(t, content, readLedgerFile(t, path))
			assert.Equal(t, content, ledgertest.Bytes(t, path), "nothing was put beside it")
		})
	}
}

func TestFileAndItsCompanionsArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no mode bits")
	}
	path := filepath.Join(t.TempDir(), "new", "ledger.jsonl")
	ledgertest.MarkBots(t, ledgertest.Open(t, path), 0, 1, "private")
	mode := func(path string) os.FileMode {
		info, err := os.Stat(path)
		require.NoError(t, err)
		return info.Mode().Perm()
	}
	assert.EqualValues(t, 0o700, mode(filepath.Dir(path)))
	assert.EqualValues(t, 0o600, mode(path))
	assert.EqualValues(t, 0o600, mode(path+"-wal"))

	touched := writeLedgerFile(t, "")
	require.NoError(t, os.Chmod(touched, 0o644))
	ledgertest.Open(t, touched)
	assert.EqualValues(t, 0o600, mode(touched))
}

func TestFileThatCannotBeWritten(t *testing.T) {
	paths := []string{t.TempDir(), filepath.Join(writeLedgerFile(t, ""), "below a file")}
	for _, path := range paths {
		l, err := ledgerfile.Open(path)
		assert.Nil(t, l)
		assert.ErrorContains(t, err, filepath.Base(path))
	}
}

func TestFileThatIsReadOnlyCanBeRead(t *testing.T) {
	if os.Geteuid() <= 0 {
		t.Skip("mode bits stop neither root nor Windows")
	}
	path := ledgertest.File(t)
	l := ledgertest.Open(t, path)
	ledgertest.MarkBots(t, l, 0, 200, "kept")
	require.NoError(t, l.Close())
	require.NoError(t, errors.Join(os.Chmod(path, 0o400), os.Chmod(filepath.Dir(path), 0o500)))

	l = ledgertest.Open(t, path)
	assert.ErrorContains(t, l.MarkBot(t.Context(), ledgertest.DID(0), "too late"), "read-only")
	assert.Error(t, l.Writable(t.Context()))
	assert.Equal(t, 200, ledgertest.Verdicts(t, l))

	require.NoError(t, errors.Join(os.Chmod(path, 0o600), os.Chmod(filepath.Dir(path), 0o700)))
	ledgertest.MarkBots(t, l, 0, 1, "afterwards")
	assert.Equal(t, 201, ledgertest.Verdicts(t, ledgertest.Open(t, path)))
}

func TestFileThatGoesAwayStopsSends(t *testing.T) {
	for name, lose := range map[string]func(path string) error{
		"deleted": os.Remove,
		"emptied": func(path string) error { return os.Truncate(path, 0) },
		"rotated": func(path string) error {
			return errors.Join(os.Rename(path, path+".1"), os.WriteFile(path, nil, 0o600))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, path := ledgertest.NewStory(t), ledgertest.File(t)
			l := ledgertest.Open(t, path)
			ledgertest.MarkBots(t, l, 0, 200, "would be forgotten")
			require.NoError(t, lose(path))
			_, err := s.Client(l).Send(t.Context(), batchctx.Post("Hello."))
			assert.ErrorIs(t, err, guardedxrpc.ErrUnavailable)
			assert.ErrorContains(t, err, "removed, emptied or replaced")
			assert.Empty(t, s.Agent.Posts())
		})
	}
}

func TestFileUnderAnyName(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows forbids these names")
	}
	for _, name := range []string{"a b+c.db", "what?mode=memory#now", "100%25 &vfs=x", "帳簿"} {
		path := filepath.Join(t.TempDir(), name)
		l := ledgertest.Open(t, path)
		ledgertest.MarkBots(t, l, 0, 1, "in that very file")
		require.NoError(t, l.Close())
		assert.Contains(t, readLedgerFile(t, path), "in that very file")
	}
}

// That is how a ledger looks for a moment while another process makes it.
func TestFileOfZerosIsNotTakenForAnOldLedgerAndReplaced(t *testing.T) {
	zeros := strings.Repeat("\x00", 4096)
	path := writeLedgerFile(t, zeros)
	_, err := ledgerfile.Open(path)
	assert.ErrorIs(t, err, ledgerfile.ErrDamaged)
	assert.True(t, zeros == ledgertest.Bytes(t, path))
}

func TestFileMadeByManyAtOnce(t *testing.T) {
	path := ledgertest.File(t)
	var wg sync.WaitGroup
	for n := range 8 {
		wg.Go(func() {
			l, err := ledgerfile.Open(path)
			if assert.NoError(t, err) {
				assert.NoError(t, errors.Join(l.MarkBot(t.Context(), ledgertest.DID(n), "first"), l.Close()))
			}
		})
	}
	wg.Wait()
	assert.Equal(t, 8, ledgertest.Verdicts(t, ledgertest.Open(t, path)))
}

func TestFilePathMustBeAPath(t *testing.T) {
	_, err := ledgerfile.Open("")
	assert.ErrorContains(t, err, "empty")
	_, err = ledgerfile.Open("postgres://agent:sesame@db.test/ledger")
	require.ErrorContains(t, err, "pgstore.Open")
	assert.NotContains(t, err.Error(), "sesame")
}

func TestFileHasOneLockUnderEveryName(t *testing.T) {
	path, link := ledgertest.File(t), ledgertest.File(t)
	holder := ledgertest.Open(t, path)
	require.NoError(t, os.Symlink(path, link))
	t.Chdir(filepath.Dir(path))
	others := []*ledgerfile.Ledger{ledgertest.Open(t, link), ledgertest.Open(t, filepath.Base(path))}
	t.Chdir(filepath.Dir(link))

	ledgertest.Hold(t, holder)
	for _, l := range others {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		assert.ErrorIs(t, l.MarkBot(ctx, ledgertest.DID(0), "too late"), context.DeadlineExceeded)
		cancel()
	}
}

// Reflection covers the methods that have yet to be written.
func TestFileUnopenedLedgerNeverPanics(t *testing.T) {
	closed := ledgertest.Open(t, ledgertest.File(t))
	require.NoError(t, closed.Close())
	argument := func(typ reflect.Type) reflect.Value {
		switch {
		case typ == reflect.TypeFor[context.Context]():
			return reflect.ValueOf(t.Context())
		case typ == reflect.TypeFor[io.Writer]():
			return reflect.ValueOf(io.Discard)
		case typ == reflect.TypeFor[ledgerfile.State]():
			return reflect.ValueOf(ledgerfile.Sent)
		case typ == reflect.TypeFor[ledgerfile.Skip]():
			return reflect.ValueOf(ledgerfile.Skip{Target: "a post", Reason: "a reason"})
		case typ.Kind() == reflect.String:
			return reflect.ValueOf(ledgertest.DID(0)).Convert(typ)
		}
		return reflect.Zero(typ)
	}
	for name, l := range map[string]*ledgerfile.Ledger{"nil": nil, "zero": {}, "closed": closed} {
		for method, fn := range reflect.ValueOf(l).Methods() {
			t.Run(name+"/"+method.Name, func(t *testing.T) {
				var args, results []reflect.Value
				for typ := range fn.Type().Ins() {
					args = append(args, argument(typ))
				}
				if fn.Type().IsVariadic() {
					args = args[:len(args)-1]
				}
				require.NotPanics(t, func() { results = fn.Call(args) })
				if n := len(results); n > 0 && method.Name != "Close" && results[n-1].Type() == reflect.TypeFor[error]() {
					err, _ := results[n-1].Interface().(error)
					assert.Regexp(t, "never opened|is closed", err)
				}
			})
		}
	}
}
