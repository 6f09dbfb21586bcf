package migrate_test

import (
	"bytes"
	"log/slog"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func TestAnUpgradeIsTheSameWhetherOrNotTheArchiveWentFirst(t *testing.T) {
	f := newFixture(t, "0.2")
	backup := f.beside("backup.jsonl")
	write(t, backup, read(t, f.path))
	l := f.open(t)
	require.NoError(t, ledgertest.Open(t, f.beside("archive.jsonl")).Close())
	assert.Equal(t, ledgertest.Rows(t, l), ledgertest.Rows(t, ledgertest.Open(t, backup)))
}

func TestAnUpgradeWarnsOfAnArchiveThatItCannotRead(t *testing.T) {
	f := newFixture(t, "0.2")
	require.NoError(t, os.Remove(f.beside("archive.jsonl")))
	var log bytes.Buffer
	l, err := ledgerfile.OpenContext(t.Context(), f.path, ledgerfile.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	require.NoError(t, err)
	require.NoError(t, l.Close())
	assert.Regexp(t, "WARN.*archive.jsonl", log.String())
	assert.NoFileExists(t, f.beside("archive.jsonl"))
}
