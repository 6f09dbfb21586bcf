package ledgertest_test

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
)

func TestBlobsAreKeptByTheirHash(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		ctx, writer, reader := t.Context(), (*journal.Journal)(open()), (*journal.Journal)(open())
		for _, data := range []string{"", "\x00\xff any bytes"} {
			id := journal.BlobCID([]byte(data))
			require.NoError(t, writer.DeleteBlob(ctx, id))
			require.ErrorIs(t, writer.TouchBlob(ctx, id), journal.ErrNoBlob)
			for range 2 {
				_, err := writer.PutBlob(ctx, []byte(data))
				require.NoError(t, err)
			}
			require.NoError(t, reader.TouchBlob(ctx, id))
			got, err := reader.Blob(ctx, id)
			require.NoError(t, err)
			assert.Equal(t, data, string(got))
			all, err := reader.Blobs(ctx)
			require.NoError(t, err)
			require.Len(t, all, 1)
			assert.Equal(t, journal.BlobInfo{CID: id, Size: int64(len(data)), Used: all[0].Used}, all[0])

			require.NoError(t, writer.DeleteBlob(ctx, id))
			_, err = reader.Blob(ctx, id)
			require.ErrorIs(t, err, journal.ErrNoBlob)
		}
		_, err := reader.Blob(ctx, "../ledger.jsonl")
		require.ErrorIs(t, err, journal.ErrNoBlob)
	})
}

func TestABlobsFileIsPrivateAndChecked(t *testing.T) {
	path := ledgertest.File(t)
	j := (*journal.Journal)(ledgertest.Open(t, path))
	id, err := j.PutBlob(t.Context(), []byte("approved"))
	require.NoError(t, err)
	file := filepath.Join(path+".blobs", id)
	for name, want := range map[string]os.FileMode{file: 0o600, filepath.Dir(file): 0o700} {
		info, err := os.Stat(name)
		require.NoError(t, err)
		assert.True(t, runtime.GOOS == "windows" || info.Mode().Perm() == want, "%s has mode %v", name, info.Mode())
	}
	require.NoError(t, os.WriteFile(file, []byte("swapped"), 0o600))
	data, err := j.Blob(t.Context(), id)
	require.ErrorIs(t, err, journal.ErrBlobChanged)
	assert.Nil(t, data)
}
