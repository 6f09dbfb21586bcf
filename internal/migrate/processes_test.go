//go:build unix

package migrate_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/ledgerfile/pgstore"
)

const nobody = 65534

func TestMain(m *testing.M) {
	location := os.Getenv("CHILD_LEDGER")
	if location == "" {
		slog.SetDefault(slog.New(slog.DiscardHandler))
		os.Exit(m.Run())
	}
	if err := runChild(context.Background(), location, os.Getenv("CHILD_IS")); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// runChild opens a ledger, prints how many batches it has, and records a verdict.
func runChild(ctx context.Context, location, limit string) (err error) {
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stdout, nil)))
	switch {
	case limit == "no root" && os.Geteuid() == 0: // No file is read-only to root.
		err = syscall.Setuid(nobody)
	case limit == "short of room":
		err = syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 16 << 10, Max: 16 << 10})
	}
	if err != nil {
		return err
	}
	fmt.Println("started")
	var l *ledgerfile.Ledger
	if strings.Contains(location, "://") {
		l, err = pgstore.Open(ctx, location)
	} else {
		l, err = ledgerfile.Open(location)
	}
	if err != nil {
		return err
	}
	defer l.Close()
	batches := 0
	if err := l.History(ctx, time.Time{}, func(ledgerfile.Receipt) error { batches++; return nil }); err != nil {
		return err
	}
	fmt.Println(batches, "batches")
	return l.MarkBot(ctx, ledgertest.DID(0), "it loops")
}

type child struct {
	*exec.Cmd
	out *bufio.Reader
}

// startChild returns as runChild begins to open the ledger.
func startChild(t *testing.T, location, limit string) child {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), "CHILD_LEDGER="+location, "CHILD_IS="+limit, "GORACE=atexit_sleep_ms=0")
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	c := child{cmd, bufio.NewReader(out)}
	line, _ := c.out.ReadString('\n')
	require.Equal(t, "started\n", line)
	return c
}

func (c child) finish() (string, error) {
	out, _ := io.ReadAll(c.out)
	return string(out), c.Wait()
}

// eachLongLedger runs test with a function that makes an old ledger of a hundred rows or more.
func eachLongLedger(t *testing.T, test func(*testing.T, func() *fixture)) {
	inFile := func(t *testing.T) *fixture {
		f := newFixture(t, "0.2")
		f.multiply(t, ledgertest.Size(2, 10))
		return f
	}
	t.Run("file", func(t *testing.T) { test(t, func() *fixture { return inFile(t) }) })
	t.Run("postgres", func(t *testing.T) { test(t, func() *fixture { return inFile(t).moveToPostgres(t) }) })
}

// requireImage checks that the draft with a picture still has it.
func requireImage(t *testing.T, l *ledgerfile.Ledger) {
	t.Helper()
	for _, name := range filesIn(t, "testdata/0.2/ledger.jsonl.blobs") {
		if name != "change.lock" {
			_, err := l.Blob(t.Context(), name)
			require.NoError(t, err)
			return
		}
	}
	require.Fail(t, "the fixture has no image")
}

func TestAKilledUpgradeLosesNothing(t *testing.T) {
	eachLongLedger(t, func(t *testing.T, newOld func() *fixture) {
		c, start := startChild(t, newOld().path, ""), time.Now()
		_, err := c.finish()
		require.NoError(t, err)
		whole, random := time.Since(start), rand.New(rand.NewPCG(22, 3))

		for range ledgertest.Size(2, 5) {
			f := newOld()
			for range 2 {
				c := startChild(t, f.path, "")
				time.Sleep(time.Duration(random.Float64() * float64(whole)))
				require.NoError(t, c.Process.Kill())
				_, _ = c.finish() // It may have finished first.
			}
			l := f.open(t)
			requireReceipts(t, l, f.Receipts)
			requireImage(t, l)
			require.NoError(t, l.Close())
			if filepath.IsAbs(f.path) {
				left, err := filepath.Glob(f.path + ".*")
				require.NoError(t, err)
				require.Empty(t, left)
			}
		}
	})
}

// The moment between the rename and the removal of the old files is too short to hit by chance.
func TestAnUpgradeThatDiedAfterTakingEffectIsFinished(t *testing.T) {
	f := newFixture(t, "0.2")
	require.NoError(t, f.open(t).Close())
	require.NoError(t, os.Mkdir(f.path+".upgrading", 0o700))
	write(t, f.path+".damaged", "Old words.")
	write(t, f.path+".blobs/new", "Old words.")
	requireReceipts(t, f.open(t), f.Receipts)
	requireNowhere(t, f, "Old words.")
}

func TestProcessesThatStartTogetherUpgradeOnce(t *testing.T) {
	eachLongLedger(t, func(t *testing.T, newOld func() *fixture) {
		f, upgrades := newOld(), 0
		children := []child{startChild(t, f.path, ""), startChild(t, f.path, ""), startChild(t, f.path, "")}
		for _, c := range children {
			out, err := c.finish()
			require.NoError(t, err, out)
			upgrades += strings.Count(out, "upgraded the ledger")
		}
		assert.Equal(t, 1, upgrades)
		l := f.open(t)
		requireReceipts(t, l, f.Receipts)
		person, err := l.Person(t.Context(), "", ledgertest.DID(0))
		require.NoError(t, err)
		assert.Equal(t, len(children), person.Verdict.Count)
	})
}

func TestALedgerThatCannotBeUpgradedWhereItIsCanBeRead(t *testing.T) {
	for name, c := range map[string]struct {
		limit     string
		dir, file os.FileMode
	}{
		"read-only directory": {"no root", 0o555, 0o666},
		"read-only file":      {"no root", 0o777, 0o444},
		"full disk":           {"short of room", 0o700, 0o600},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "0.1")
			dir, before := filepath.Dir(f.path), read(t, f.path)
			for path, mode := range map[string]os.FileMode{filepath.Dir(dir): 0o755, dir: c.dir, f.path: c.file, f.path + ".lock": 0o666} {
				require.NoError(t, os.Chmod(path, mode))
			}
			defer func() { require.NoError(t, os.Chmod(dir, 0o700)) }()

			out, err := startChild(t, f.path, c.limit).finish()
			assert.Error(t, err)
			assert.Contains(t, out, fmt.Sprintln(len(f.Receipts), "batches"))
			assert.Contains(t, out, "it can only be read until it is upgraded")
			assert.Equal(t, before, read(t, f.path))
			assert.Equal(t, []string{"ledger.jsonl", "ledger.jsonl.lock"}, filesIn(t, dir))
		})
	}
}

func TestAnUpgradeByRootKeepsTheOwner(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	f := newFixture(t, "0.1")
	require.NoError(t, os.Chown(f.path, nobody, nobody))
	require.NoError(t, f.open(t).Close())
	info, err := os.Stat(f.path)
	require.NoError(t, err)
	assert.EqualValues(t, nobody, info.Sys().(*syscall.Stat_t).Uid)
}
