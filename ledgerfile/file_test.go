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

// editLedgerFile overwrites a file in place, later than any clock's last tick.
func editLedgerFile(t *testing.T, path, content string) {
	t.Helper()
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	require.NoError(t, os.Chtimes(path, time.Time{}, info.ModTime().Add(time.Minute)))
}

// verdictLines returns a ledger of n verdicts, each line with its newline.
func verdictLines(t *testing.T, n int, reason string) []string {
	l := ledgerfile.Memory()
	ledgertest.MarkBots(t, l, 0, n, reason)
	lines := ledgertest.Rows(t, l)
	for i := range lines {
		lines[i] += "\n"
	}
	return lines
}

func TestFileTruncatedAtEveryByte(t *testing.T) {
	content := strings.Join(verdictLines(t, 3, "日本語 \"}\x00"), "")
	for size := range len(content) + 1 {
		kept, torn := content[:strings.LastIndex(content[:size], "\n")+1], ""
		if size < len(content) && content[size] == '\n' {
			kept = content[:size+1] // A whole row needs only its newline.
		} else {
			torn = content[len(kept):size]
		}

		path := writeLedgerFile(t, content[:size])
		l := ledgertest.Open(t, path)
		require.Equal(t, kept, readLedgerFile(t, path), "cut at %d", size)
		if torn == "" {
			require.NoFileExists(t, path+".damaged")
		} else {
			require.Equal(t, torn+"\n", readLedgerFile(t, path+".damaged"))
		}
		ledgertest.MarkBots(t, l, 9, 10, "afterwards")
		require.Equal(t, strings.Count(kept, "\n")+1, ledgertest.Verdicts(t, ledgertest.Open(t, path)))
	}
}

func TestFileTornByAnotherProcess(t *testing.T) {
	lines := verdictLines(t, 3, "kept")
	for name, tail := range map[string]string{"crash": lines[2][:40], "power cut": lines[2][:9] + "\x00\x00\x00", "only zeros": "\x00\x00"} {
		for before := range 2 {
			t.Run(name, func(t *testing.T) {
				path := writeLedgerFile(t, strings.Join(lines[:before], ""))
				running := ledgertest.Open(t, path)
				editLedgerFile(t, path, strings.Join(lines[:before], "")+tail)

				ledgertest.MarkBots(t, running, 9, 10, "afterwards")
				assert.Equal(t, before+1, ledgertest.Verdicts(t, ledgertest.Open(t, path)))
				assert.Equal(t, tail+"\n", readLedgerFile(t, path+".damaged"))
			})
		}
	}
}

func TestFileDamageNamesTheLine(t *testing.T) {
	l := verdictLines(t, 3, "kept")
	for name, tt := range map[string]struct{ content, want string }{
		"first line":          {"oops\n" + l[1] + l[2], "line 1"},
		"same length":         {l[0] + "#" + l[1][1:] + l[2], "line 2"},
		"cut short":           {l[0] + l[1][:30] + "\n" + l[2], "line 2"},
		"two rows on a line":  {l[0] + strings.TrimSpace(l[1]) + l[2], "line 2"},
		"unknown type":        {l[0] + strings.Replace(l[1], `"bot"`, `"bat"`, 1) + l[2], "line 2"},
		"missing field":       {l[0] + strings.Replace(l[1], `"did"`, `"dud"`, 1) + l[2], "line 2"},
		"invalid UTF-8":       {l[0] + strings.Replace(l[1], "kept", "k\xffpt", 1) + l[2], "line 2"},
		"after blank lines":   {l[0] + "\n\n" + "oops\n" + l[2], "line 4"},
		"whole last line":     {l[0] + l[1] + l[2][:30] + "\n", "line 3"},
		"last newline itself": {l[0] + l[1] + strings.TrimSpace(l[2]) + "#", "line 3"},
	} {
		t.Run(name, func(t *testing.T) {
			path := writeLedgerFile(t, strings.Join(l, ""))
			running := ledgertest.Open(t, path)
			editLedgerFile(t, path, tt.content)

			_, opening := ledgerfile.Open(path)
			first := running.MarkBot(t.Context(), ledgertest.DID(9), "too late")
			second := running.MarkBot(t.Context(), ledgertest.DID(9), "too late")
			for _, err := range []error{opening, first, second} {
				assert.ErrorContains(t, err, tt.want)
				assert.ErrorContains(t, err, "ledger.jsonl")
				assert.ErrorContains(t, err, "bskyguard repair")
			}
			assert.Equal(t, tt.content, readLedgerFile(t, path))

			editLedgerFile(t, path, strings.Join(l, ""))
			assert.Equal(t, 3, ledgertest.Verdicts(t, running), "it was put right by hand")
		})
	}
}

func TestFileAsAnEditorSavesIt(t *testing.T) {
	clean := strings.Join(verdictLines(t, 3, "kept"), "")
	for name, content := range map[string]string{
		"BOM":             "\ufeff" + clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"blank lines":     "\n" + strings.ReplaceAll(clean, "\n", "\n \t\n"),
		"no last newline": strings.TrimSpace(clean),
		"all of them":     "\ufeff\r\n" + strings.ReplaceAll(clean, "\n", "\r\n\r\n") + " ",
	} {
		t.Run(name, func(t *testing.T) {
			path := writeLedgerFile(t, content)
			ledgertest.MarkBots(t, ledgertest.Open(t, path), 9, 10, "afterwards")
			assert.Equal(t, 4, ledgertest.Verdicts(t, ledgertest.Open(t, path)))
			assert.True(t, strings.HasPrefix(readLedgerFile(t, path), content))

			losses, err := ledgerfile.Repair(t.Context(), path)
			assert.NoError(t, err)
			assert.Empty(t, losses)
			assert.NoFileExists(t, path+".damaged")
		})
	}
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
			assert.NoFileExists(t, path+".damaged")
			assert.NoFileExists(t, path+".repairing")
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

	editLedgerFile(t, path, readLedgerFile(t, path)+"oops\n")
	_, err := ledgerfile.Repair(t.Context(), path)
	require.NoError(t, err)
	for _, suffix := range []string{"", ".lock", ".damaged"} {
		assert.EqualValues(t, 0o600, mode(path+suffix), suffix)
	}

	touched := writeLedgerFile(t, "")
	require.NoError(t, os.Chmod(touched, 0o644))
	ledgertest.Open(t, touched)
	assert.EqualValues(t, 0o600, mode(touched))
}

func TestFileThatCannotBeWritten(t *testing.T) {
	lockless := ledgertest.File(t)
	require.NoError(t, os.Symlink(filepath.Join(t.TempDir(), "missing", "lock"), lockless+".lock"))
	paths := []string{t.TempDir(), filepath.Join(writeLedgerFile(t, ""), "below a file"), lockless}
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
	lines := verdictLines(t, 200, "kept")
	for _, tail := range []string{lines[199], strings.TrimSpace(lines[199]), lines[199] + lines[0][:30]} {
		path := writeLedgerFile(t, strings.Join(lines[:199], "")+tail)
		require.NoError(t, errors.Join(os.Chmod(path, 0o400), os.Chmod(filepath.Dir(path), 0o500)))
		l := ledgertest.Open(t, path)
		assert.ErrorIs(t, l.MarkBot(t.Context(), ledgertest.DID(0), "too late"), os.ErrPermission)
		assert.Equal(t, 200, ledgertest.Verdicts(t, l))
		assert.Len(t, ledgertest.Rows(t, l), 200)

		require.NoError(t, errors.Join(os.Chmod(path, 0o600), os.Chmod(filepath.Dir(path), 0o700)))
		ledgertest.MarkBots(t, l, 0, 1, "afterwards")
		assert.Equal(t, 201, ledgertest.Verdicts(t, ledgertest.Open(t, path)))
	}
}

func TestFileThatLosesRowsStopsSends(t *testing.T) {
	for name, lose := range map[string]func(path string) error{
		"emptied":   func(path string) error { return os.Truncate(path, 0) },
		"cut short": func(path string) error { return os.Truncate(path, 300) },
		"rotated and written to": func(path string) error {
			return errors.Join(os.Rename(path, path+".1"), os.WriteFile(path, []byte(strings.Join(verdictLines(t, 300, "later"), "")), 0o600))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, path := ledgertest.NewStory(t), ledgertest.File(t)
			l := ledgertest.Open(t, path)
			ledgertest.MarkBots(t, l, 0, 200, "would be forgotten")
			whole := readLedgerFile(t, path)
			require.NoError(t, lose(path))
			for range 2 {
				_, err := s.Client(l).Send(t.Context(), batchctx.Post("Hello."))
				assert.ErrorIs(t, err, guardedxrpc.ErrUnavailable)
				assert.ErrorContains(t, err, "truncated or replaced")
			}
			assert.Empty(t, s.Agent.Posts())

			editLedgerFile(t, path, whole)
			assert.Equal(t, 200, ledgertest.Verdicts(t, l), "it was put back")
		})
	}
}

func TestFilePathMustBeAPath(t *testing.T) {
	_, err := ledgerfile.Open("")
	assert.ErrorContains(t, err, "empty")
	_, err = ledgerfile.Open("postgres://agent:sesame@db.test/ledger")
	require.ErrorContains(t, err, "pgstore.Open")
	assert.NotContains(t, err.Error(), "sesame")
}

func TestFileDeletedWhileOpenIsNotStartedAfresh(t *testing.T) {
	path := ledgertest.File(t)
	l := ledgertest.Open(t, path)
	ledgertest.MarkBots(t, l, 0, 1, "would be forgotten")
	require.NoError(t, os.Remove(path))
	assert.ErrorIs(t, l.MarkBot(t.Context(), ledgertest.DID(1), "too late"), os.ErrNotExist)
	assert.NoFileExists(t, path)
}

func TestFileReplacedWhileOpenIsReadAgain(t *testing.T) {
	lines := verdictLines(t, 3, "kept")
	path := writeLedgerFile(t, lines[0]+lines[1])
	running := ledgertest.Open(t, path)

	// The row that it read last is still in the same place.
	require.NoError(t, os.Rename(writeLedgerFile(t, lines[1]+lines[1]+lines[2]), path))
	bots, err := running.Bots(t.Context())
	require.NoError(t, err)
	require.Len(t, bots, 2)
	assert.Equal(t, 2, bots[0].Count)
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
