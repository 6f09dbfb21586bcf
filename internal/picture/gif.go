package picture

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// The first bytes of a GIF file's blocks.
const (
	gifExtension = 0x21
	gifFrame     = 0x2c
	gifEnd       = 0x3b
)

// gifKept is how the extensions begin that hold timing and transparency, the
// number of loops, and the colour profile.
var gifKept = []string{"\x21\xf9", "\x21\xff\x0bNETSCAPE2.0", "\x21\xff\x0bANIMEXTS1.0", "\x21\xff\x0bICCRGBG1012"}

func stripGIF(file []byte) (stripped, error) {
	const header, frameHeader = 13, 10
	if len(file) < header || len(file) < header+paletteLength(file[10]) {
		return stripped{}, errDamaged
	}
	s := stripped{
		data: slices.Clone(file[:header+paletteLength(file[10])]), mime: "image/gif",
		width: int(binary.LittleEndian.Uint16(file[6:])), height: int(binary.LittleEndian.Uint16(file[8:])),
	}
	var hasPixels bool
	for rest := file[len(s.data):]; len(rest) > 0; {
		var n int
		switch {
		case rest[0] == gifEnd && hasPixels:
			s.data = append(s.data, gifEnd)
			return s, nil
		case rest[0] == gifExtension:
			n = 2
		case rest[0] == gifFrame && len(rest) > frameHeader:
			n, hasPixels = frameHeader+paletteLength(rest[frameHeader-1])+1, true
		default:
			return s, errDamaged
		}
		// A block ends in runs that each begin with their length, the last with 0.
		for n < len(rest) && rest[n] != 0 {
			n += 1 + int(rest[n])
		}
		if n >= len(rest) {
			break
		}
		block := rest[:n+1]
		if block[0] == gifFrame || slices.ContainsFunc(gifKept, func(start string) bool { return bytes.HasPrefix(block, []byte(start)) }) {
			s.data = append(s.data, block...)
		}
		rest = rest[n+1:]
	}
	return s, errDamaged
}

func paletteLength(flags byte) int {
	if flags&0x80 == 0 {
		return 0
	}
	return 3 << (flags&7 + 1)
}
