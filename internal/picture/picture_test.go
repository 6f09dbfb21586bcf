package picture_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"image/color/palette"
	"image/gif"
	"image/jpeg"
	"image/png"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/picture"
)

// The files in testdata are a pattern of 24 by 16 pixels, written by libvips.
// The sideways ones have the orientation 6, a colour profile, and an artist and
// a GPS position that hold the word PRIVATE. animated.png has two grey frames.
// The located ones are grey and have a made-up position; ffmpeg wrote the videos.
func sample(t testing.TB, name string) []byte {
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return data
}

// plain returns files with no metadata, by their type.
func plain(t testing.TB) map[string][]byte {
	frame := image.NewPaletted(image.Rect(0, 0, 24, 16), palette.Plan9)
	for i := range frame.Pix {
		frame.Pix[i] = byte(i * 7)
	}
	var j, p, g bytes.Buffer
	require.NoError(t, jpeg.Encode(&j, frame, nil))
	require.NoError(t, png.Encode(&p, frame))
	require.NoError(t, gif.EncodeAll(&g, &gif.GIF{Image: []*image.Paletted{frame, frame}, Delay: []int{5, 5}, LoopCount: 3}))
	return map[string][]byte{"image/jpeg": j.Bytes(), "image/png": p.Bytes(), "image/gif": g.Bytes(), "image/webp": sample(t, "lossy.webp")}
}

func segment(marker byte, body string) []byte {
	return append(binary.BigEndian.AppendUint16([]byte{0xff, marker}, uint16(len(body)+2)), body...)
}

func chunk(name, body string) []byte {
	c := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), name+body...)
	return binary.BigEndian.AppendUint32(c, crc32.ChecksumIEEE(c[4:]))
}

func TestOnlyTheMetadataIsRemoved(t *testing.T) {
	files := plain(t)
	j, p, g := files["image/jpeg"], files["image/png"], files["image/gif"]
	w := append(slices.Clone(files["image/webp"]), "XMP \x07\x00\x00\x00PRIVATE\x00"...)
	binary.LittleEndian.PutUint32(w[4:], uint32(len(w)-8))
	for mime, file := range map[string][]byte{
		"image/jpeg": slices.Concat(j[:2], segment(0xe1, "Exif\x00\x00PRIVATE"), segment(0xe1, "http://ns.adobe.com/xap/1.0/\x00PRIVATE"),
			segment(0xed, "Photoshop 3.0\x00PRIVATE"), segment(0xe2, "MPF\x00PRIVATE"), j[2:len(j)-2], segment(0xfe, "PRIVATE"), j[len(j)-2:]),
		"image/png":  slices.Concat(p[:33], chunk("tEXt", "Author\x00PRIVATE"), p[33:len(p)-12], chunk("caBX", "PRIVATE"), p[len(p)-12:]),
		"image/gif":  slices.Concat(g[:len(g)-1], []byte("\x21\xfe\x07PRIVATE\x00\x21\xff\x0bXMP DataXMP\x07PRIVATE\x00\x3b")),
		"image/webp": w,
	} {
		got, err := picture.Prepare(append(file, "PRIVATE, after the end"...), len(files[mime]))
		require.NoError(t, err, mime)
		assert.Equal(t, files[mime], got.Data, mime)
		assert.Equal(t, mime, got.MIME)
		assert.Equal(t, [2]int{24, 16}, [2]int{got.Width, got.Height}, mime)
	}
}

func TestAPhotoKeepsItsOrientationAndColours(t *testing.T) {
	for name, profile := range map[string]string{"sideways.jpg": "ICC_PROFILE", "sideways.png": "iCCP", "sideways.webp": "ICCP"} {
		file := sample(t, name)
		require.Contains(t, string(file), "PRIVATE place")
		got, err := picture.Prepare(file, picture.MaxBytes)
		require.NoError(t, err, name)
		assert.NotContains(t, string(got.Data), "PRIVATE", name)
		assert.Contains(t, string(got.Data), profile, name)
		assert.Equal(t, [2]int{16, 24}, [2]int{got.Width, got.Height}, name)

		again, err := picture.Prepare(got.Data, picture.MaxBytes)
		require.NoError(t, err, name)
		assert.Equal(t, got, again, name)

		if name != "sideways.webp" { // Go has no decoder for it.
			before, _, err := image.Decode(bytes.NewReader(file))
			require.NoError(t, err)
			after, _, err := image.Decode(bytes.NewReader(got.Data))
			require.NoError(t, err)
			assert.Equal(t, before, after, name)
		}
	}
}

func TestALosslessWebPIsMeasured(t *testing.T) {
	got, err := picture.Prepare(sample(t, "lossless.webp"), picture.MaxBytes)
	require.NoError(t, err)
	assert.Equal(t, [2]int{24, 16}, [2]int{got.Width, got.Height})
}

func TestRefusals(t *testing.T) {
	_, err := picture.Prepare([]byte("<svg></svg>"), picture.MaxBytes)
	require.ErrorContains(t, err, "not a JPEG, PNG, WebP or GIF image (it is 11 bytes)")
	for mime, file := range plain(t) {
		_, err := picture.Prepare(file, len(file)-1)
		require.ErrorContains(t, err, fmt.Sprintf("is %d bytes and the limit is %d", len(file), len(file)-1))
		for n := range file {
			_, err := picture.Prepare(file[:n], picture.MaxBytes)
			require.Error(t, err, "%d bytes of %s", n, mime)
		}
	}
}

func FuzzPreparingTwiceChangesNothing(f *testing.F) {
	for _, file := range plain(f) {
		f.Add(file)
	}
	f.Add(sample(f, "sideways.jpg"))
	f.Add(sample(f, "sideways.webp"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if got, err := picture.Prepare(file, picture.MaxBytes); err == nil {
			again, err := picture.Prepare(got.Data, picture.MaxBytes)
			require.NoError(t, err)
			require.Equal(t, got.Data, again.Data)
		}
	})
}
