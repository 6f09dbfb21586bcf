package picture

import (
	"bytes"
	"encoding/binary"
)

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
