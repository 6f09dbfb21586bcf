package ledgertest_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
)

func TestBlobsAreKeptByTheirHash(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		ctx, account, writer, reader := t.Context(), ledgertest.DID(0), (*ledger.Store)(open()), (*ledger.Store)(open())
		// The sizes lie on both sides of the end of a chunk.
		for _, size := range []int{0, 9, 1<<19 - 1, 1 << 19, 1<<19 + 1} {
			data := make([]byte, size)
			_, _ = rand.NewChaCha8([32]byte{}).Read(data)
			id := ledger.BlobCID(data)
			require.ErrorIs(t, writer.TouchBlob(ctx, id), ledger.ErrNoBlob)
			for range 2 {
				kept, err := writer.KeepBlob(ctx, account, bytes.NewReader(data), 0)
				require.NoError(t, err)
				require.Equal(t, id, kept.CID)
			}
			require.NoError(t, reader.TouchBlob(ctx, id))
			got, err := reader.Blob(ctx, id)
			require.NoError(t, err)
			assert.True(t, bytes.Equal(data, got))
			total, err := reader.BlobBytes(ctx, account)
			require.NoError(t, err)
			assert.EqualValues(t, size, total)

			require.NoError(t, writer.DropBlobs(ctx, id))
			_, err = reader.Blob(ctx, id)
			require.ErrorIs(t, err, ledger.ErrNoBlob)
		}
		_, err := reader.Blob(ctx, "\x00\xff")
		require.ErrorIs(t, err, ledger.ErrNoBlob)
	})
}

func TestABlobThatFailsLeavesNothing(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		ctx, j, large := t.Context(), (*ledger.Store)(open()), strings.Repeat("x", 1<<20)
		_, err := j.KeepBlob(ctx, ledgertest.DID(0), strings.NewReader(large), 3<<19)
		require.NoError(t, err)

		_, err = j.KeepBlob(ctx, ledgertest.DID(0), strings.NewReader("y"+large), 3<<19)
		require.ErrorIs(t, err, ledger.ErrBlobQuota)
		_, err = j.KeepBlob(ctx, ledgertest.DID(0), io.MultiReader(strings.NewReader(large), iotest.ErrReader(io.ErrUnexpectedEOF)), 0)
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
		total, err := j.BlobBytes(ctx, ledgertest.DID(0))
		require.NoError(t, err)
		assert.EqualValues(t, len(large), total)

		_, err = j.KeepBlob(ctx, ledgertest.DID(1), strings.NewReader("y"+large), 3<<19)
		assert.NoError(t, err, "another account has its own quota")
	})
}
