package picture

import (
	"bytes"
	"encoding/binary"
	"slices"
)

const jpegStart = "\xff\xd8"

// The markers of a JPEG file's segments.
const (
	jpegEnd     = 0xd9
	jpegScan    = 0xda
	jpegJFIF    = 0xe0 // the first of the application segments
	jpegExif    = 0xe1
	jpegProfile = 0xe2
	jpegAdobe   = 0xee // says how the colours are encoded
)

// stripJPEG stops at the end of the first image. What phones put after it, such
// as a depth map or a video, has metadata of its own.
func stripJPEG(file []byte) (stripped, error) {
	s := stripped{data: []byte(jpegStart), mime: "image/jpeg"}
	var scanned, sawExif bool
	for rest := file[len(jpegStart):]; ; {
		// Decoders pass over stray bytes and padding before a marker.
		_, rest, _ = bytes.Cut(rest, []byte{0xff})
		for len(rest) > 0 && rest[0] == 0xff {
			rest = rest[1:]
		}
		if len(rest) > 0 && rest[0] == jpegEnd && scanned {
			s.data = append(s.data, 0xff, jpegEnd)
			return s, nil
		}
		if len(rest) < 3 {
			return s, errDamaged
		}
		marker, end := rest[0], 1+int(binary.BigEndian.Uint16(rest[1:]))
		if end < 3 || end > len(rest) {
			return s, errDamaged
		}
		body := rest[3:end]
		rest = rest[end:]

		switch {
		case marker == jpegExif && !sawExif && bytes.HasPrefix(body, []byte(exifStart)):
			if sawExif, s.orientation = true, orientationIn(body); s.orientation == 0 {
				continue
			}
			body = append([]byte(exifStart), s.orientation.exif()...)
		case marker == jpegJFIF && len(body) >= 14 && bytes.HasPrefix(body, []byte("JFIF\x00")):
			body = append(slices.Clone(body[:12]), 0, 0) // A thumbnail can show what was cropped.
		case marker == jpegProfile && bytes.HasPrefix(body, []byte("ICC_PROFILE\x00")):
		case marker == jpegAdobe && bytes.HasPrefix(body, []byte("Adobe")):
		case marker >= jpegJFIF:
			continue
		case startsFrame(marker) && len(body) >= 5:
			s.height, s.width = int(binary.BigEndian.Uint16(body[1:])), int(binary.BigEndian.Uint16(body[3:]))
		}
		s.data = append(binary.BigEndian.AppendUint16(append(s.data, 0xff, marker), uint16(len(body)+2)), body...)
		if marker == jpegScan {
			n := scanLength(rest)
			s.data, rest, scanned = append(s.data, rest[:n]...), rest[n:], true
		}
	}
}

// startsFrame leaves out the three markers of its range that hold tables.
func startsFrame(marker byte) bool {
	return marker&0xf0 == 0xc0 && marker != 0xc4 && marker != 0xc8 && marker != 0xcc
}

// scanLength returns how many bytes of pixels come before the next segment.
// Among them, 0xff is followed by a zero, by padding or by a restart marker.
func scanLength(data []byte) int {
	for i := 0; i+1 < len(data); i++ {
		if next := data[i+1]; data[i] == 0xff && next != 0 && next != 0xff && next&0xf8 != 0xd0 {
			return i
		}
	}
	return len(data)
}
