package picture_test

import (
	"bytes"
	"image"
	"image/gif"
	"reflect"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/picture"
)

// Go's decoders are the judge, so this says nothing of WebP.
func FuzzPreparingChangesNoPixel(f *testing.F) {
	files := plain(f)
	j, p, g := files["image/jpeg"], files["image/png"], files["image/gif"]
	f.Add(slices.Concat(j[:2], segment(0xe0, "JFIF\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00"), segment(0xee, "Adobe\x00\x64\x00\x00\x00\x00\x00"), segment(0xfe, "note"), j[2:]))
	f.Add(slices.Concat(j[:2], segment(0xe1, "Exif\x00\x00MM\x00\x2a\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00"), j[2:]))
	f.Add(slices.Concat(p[:33], chunk("tEXt", "Author\x00A"), p[33:]))
	f.Add(slices.Concat(g[:len(g)-1], []byte("\x21\xfe\x04note\x00\x3b")))
	f.Fuzz(func(t *testing.T, file []byte) {
		got, err := picture.Prepare(file, picture.MaxBytes)
		if err != nil {
			return
		}
		size, format, err := image.DecodeConfig(bytes.NewReader(file))
		if err != nil || size.Width*size.Height > 1<<14 { // A few bytes can ask for gigabytes.
			return
		}
		before, err := decode(format, file)
		if err != nil {
			return
		}
		after, err := decode(format, got.Data)
		require.NoError(t, err)
		require.True(t, reflect.DeepEqual(before, after), "the pixels differ")
		require.ElementsMatch(t, []int{size.Width, size.Height}, []int{got.Width, got.Height})
	})
}

func FuzzAnUploadIsCleanedOrPassesAsItIs(f *testing.F) {
	for _, name := range []string{"sideways.jpg", "sideways.png", "sideways.webp", "animated.png", "lossless.webp", "located.avif", "located.mp4", "located.mov"} {
		f.Add(sample(f, name))
	}
	f.Add(plain(f)["image/gif"])
	f.Fuzz(func(t *testing.T, file []byte) {
		got, upload, err := clean(t, bytes.NewReader(file), len(file))
		trickled, _, trickledErr := clean(t, iotest.OneByteReader(bytes.NewReader(file)), len(file))
		require.Equal(t, err, trickledErr)
		if err != nil {
			require.ErrorIs(t, err, picture.ErrPosition)
			require.Less(t, len(trickled), len(file))
			return
		}
		require.Equal(t, got, trickled)
		require.EqualValues(t, len(got), upload.Size)
		require.Equal(t, upload.Replaces == "", bytes.Equal(file, got))
		if attached, err := picture.Prepare(file, picture.MaxBytes); err == nil {
			require.Equal(t, attached.Data, got)
		}

		// A draft's image is uploaded again when it is sent, and must keep its CID.
		again, _, err := clean(t, bytes.NewReader(got), len(got))
		require.NoError(t, err)
		require.Equal(t, got, again)
	})
}

// decode returns an image or, of a GIF, every frame and its timing.
func decode(format string, file []byte) (any, error) {
	if format == "gif" {
		return gif.DecodeAll(bytes.NewReader(file))
	}
	decoded, _, err := image.Decode(bytes.NewReader(file))
	return decoded, err
}
