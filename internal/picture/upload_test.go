package picture_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/picture"
)

func clean(t *testing.T, file io.Reader, size int) ([]byte, picture.Upload, error) {
	upload, err := picture.Clean(file, int64(size))
	require.NoError(t, err)
	data, err := io.ReadAll(upload)
	return data, upload, err
}

func TestAnUploadedPhotoIsCleanedAsAnAttachedOneIs(t *testing.T) {
	for _, name := range []string{"sideways.jpg", "sideways.png", "sideways.webp"} {
		file := sample(t, name)
		want, err := picture.Prepare(file, picture.MaxBytes)
		require.NoError(t, err)
		for _, size := range []int{len(file), -1} {
			got, upload, err := clean(t, iotest.OneByteReader(bytes.NewReader(file)), size)
			require.NoError(t, err)
			assert.Equal(t, want.Data, got, name)
			assert.EqualValues(t, len(got), upload.Size, name)
			assert.NotEmpty(t, upload.Replaces, name)
		}
	}
}

func TestAnUploadWithNothingToRemovePassesAsItIs(t *testing.T) {
	noise, err := io.ReadAll(io.LimitReader(rand.NewChaCha8([32]byte{}), 5_100_000))
	require.NoError(t, err)
	files := plain(t)
	files["empty"], files["short"], files["noise"] = []byte{}, []byte("GIF"), noise
	files["cut short"] = files["image/png"][:40]
	files["too large to clean"] = slices.Concat(files["image/jpeg"], noise)
	for name, file := range files {
		for _, size := range []int{len(file), -1} {
			got, upload, err := clean(t, bytes.NewReader(file), size)
			require.NoError(t, err, name)
			assert.True(t, bytes.Equal(file, got), name)
			assert.Empty(t, upload.Replaces, name)
		}
	}
}

func TestAPositionThatCannotBeRemovedStopsTheUpload(t *testing.T) {
	photo := sample(t, "sideways.jpg")
	for name, file := range map[string][]byte{
		"AVIF":         sample(t, "located.avif"),
		"MP4":          sample(t, "located.mp4"),
		"QuickTime":    sample(t, "located.mov"),
		"damaged JPEG": photo[:len(photo)-2],
		"large JPEG":   slices.Concat(photo, make([]byte, 8_000_000)),
	} {
		for size, r := range map[int]io.Reader{len(file): iotest.OneByteReader(bytes.NewReader(file)), -1: iotest.DataErrReader(bytes.NewReader(file))} {
			got, _, err := clean(t, r, size)
			require.ErrorIs(t, err, picture.ErrPosition, name)
			assert.Less(t, len(got), len(file), name)
		}
	}
}
