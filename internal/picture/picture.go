// Package picture makes an image file ready to publish: it checks its structure
// and size, measures it, and removes what it says about its author.
//
// Nothing is decoded or encoded again. Each format's reader copies the parts
// that decide how the image looks and drops all others, so metadata of a kind
// that is not known here is dropped too.
package picture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/ipfs/go-cid"
	"github.com/multiformats/go-multihash"
)

// The limits of app.bsky.embed.images and app.bsky.embed.external.
const (
	MaxImages         = 10
	MaxBytes          = 2_000_000
	MaxThumbnailBytes = 1_000_000
)

// A Picture is an image file without its metadata.
type Picture struct {
	Data          []byte
	MIME          string
	CID           string // the one that a PDS will give Data
	Width, Height int    // as displayed
}

// stripped is what a format's reader returns.
type stripped struct {
	data          []byte
	mime          string
	width, height int // as stored
	orientation   orientation
}

var errDamaged = errors.New("is damaged or cut short")

// Prepare returns file as it is to be published, which may be limit bytes. Its
// errors read on from the image's name: "image 2 is …".
func Prepare(file []byte, limit int) (Picture, error) {
	strip := stripperFor(file)
	if strip == nil {
		return Picture{}, fmt.Errorf("is not a JPEG, PNG, WebP or GIF image (it is %d bytes); convert it to one", len(file))
	}
	s, err := strip(file)
	if err != nil || s.width == 0 || s.height == 0 {
		return Picture{}, fmt.Errorf("%w (it is %d bytes); save it again", errDamaged, len(file))
	}
	if n := len(s.data); n > limit {
		size := fmt.Sprintf("%d bytes", len(file))
		if n != len(file) {
			size += fmt.Sprintf(", or %d without its metadata,", n)
		}
		return Picture{}, fmt.Errorf("is %s and the limit is %d; scale it down or compress it", size, limit)
	}
	if s.orientation.sideways() {
		s.width, s.height = s.height, s.width
	}
	return Picture{Data: s.data, MIME: s.mime, CID: cidOf(s.data), Width: s.width, Height: s.height}, nil
}

// signatureLength is how much of a file stripperFor needs.
const signatureLength = 12

// stripperFor returns the reader of a file's format, or nil.
func stripperFor(start []byte) func(file []byte) (stripped, error) {
	switch {
	case bytes.HasPrefix(start, []byte(jpegStart)):
		return stripJPEG
	case bytes.HasPrefix(start, []byte(pngStart)):
		return stripPNG
	case bytes.HasPrefix(start, []byte("GIF87a")), bytes.HasPrefix(start, []byte("GIF89a")):
		return stripGIF
	case len(start) >= signatureLength && string(start[:4]) == "RIFF" && string(start[8:12]) == "WEBP":
		return stripWebP
	}
	return nil
}

// cidOf returns the CID that a PDS gives a blob.
func cidOf(data []byte) string {
	id, _ := cid.NewPrefixV1(cid.Raw, multihash.SHA2_256).Sum(data) // It fails only for an unknown hash.
	return id.String()
}

// An orientation is the Exif value, from 2 to 8, that tells a viewer to turn or
// mirror an image. It is 0 for an image that is shown as it is stored.
type orientation uint16

const (
	exifStart      = "Exif\x00\x00"
	orientationTag = 0x0112
)

func (o orientation) sideways() bool { return o >= 5 }

// orientationIn reads Exif data. Like a viewer, it takes damaged data for none.
func orientationIn(exif []byte) orientation {
	const header, entry = 8, 12
	exif = bytes.TrimPrefix(exif, []byte(exifStart))
	if len(exif) < header {
		return 0
	}
	var order binary.ByteOrder = binary.BigEndian
	if exif[0] == 'I' {
		order = binary.LittleEndian
	}
	start := uint64(order.Uint32(exif[4:]))
	if start+2 > uint64(len(exif)) {
		return 0
	}
	count, entries := order.Uint16(exif[start:]), exif[start+2:]
	for ; count > 0 && len(entries) >= entry; count, entries = count-1, entries[entry:] {
		if value := order.Uint16(entries[8:]); order.Uint16(entries) == orientationTag && 2 <= value && value <= 8 {
			return orientation(value)
		}
	}
	return 0
}

// exif returns Exif data that holds o and nothing else.
func (o orientation) exif() []byte {
	return []byte{
		'M', 'M', 0, 42, 0, 0, 0, 8, // big-endian, with the directory at offset 8
		0, 1, // one entry
		orientationTag >> 8, orientationTag & 0xff, 0, 3, 0, 0, 0, 1, 0, byte(o), 0, 0, // one 16-bit value
		0, 0, 0, 0, // no further directory
	}
}
