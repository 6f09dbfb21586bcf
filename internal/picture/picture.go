// Package picture makes an image file ready to publish: it checks its structure
// and size, measures it, and removes what it says about its author.
//
// Nothing is decoded or encoded again. Each format's reader copies the parts
// that decide how the image looks and drops all others, so metadata of a kind
// that is not known here is dropped too.
package picture

import (
	"bytes"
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
	var strip func([]byte) (stripped, error)
	switch {
	case bytes.HasPrefix(file, []byte(jpegStart)):
		strip = stripJPEG
	case bytes.HasPrefix(file, []byte(pngStart)):
		strip = stripPNG
	case bytes.HasPrefix(file, []byte("GIF87a")), bytes.HasPrefix(file, []byte("GIF89a")):
		strip = stripGIF
	case len(file) >= 12 && string(file[:4]) == "RIFF" && string(file[8:12]) == "WEBP":
		strip = stripWebP
	default:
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
	id, err := cid.NewPrefixV1(cid.Raw, multihash.SHA2_256).Sum(s.data)
	return Picture{Data: s.data, MIME: s.mime, CID: id.String(), Width: s.width, Height: s.height}, err
}
