package picture

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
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

const pngStart = "\x89PNG\r\n\x1a\n"

func stripPNG(file []byte) (stripped, error) {
	const framing = 12 // a chunk's length, name and checksum
	s := stripped{data: []byte(pngStart), mime: "image/png"}
	var hasPixels bool
	for rest := file[len(pngStart):]; len(rest) >= framing; {
		size := binary.BigEndian.Uint32(rest)
		if uint64(size) > uint64(len(rest)-framing) {
			break
		}
		name, body, sum := string(rest[4:8]), rest[8:8+size], binary.BigEndian.Uint32(rest[8+size:])
		intact := crc32.ChecksumIEEE(rest[4:8+size]) == sum
		rest = rest[framing+size:]

		switch name {
		case "IHDR":
			if len(body) < 8 {
				return s, errDamaged
			}
			s.width, s.height = int(binary.BigEndian.Uint32(body)), int(binary.BigEndian.Uint32(body[4:]))
		case "IDAT":
			hasPixels = true
		case "acTL":
			// The PDS names the type itself, and rejects a record that names another.
			s.mime = "image/apng"
		case "eXIf":
			if s.orientation = orientationIn(body); s.orientation == 0 {
				continue
			}
			body = s.orientation.exif()
		case "IEND", "PLTE", "tRNS", "bKGD", "pHYs", "fcTL", "fdAT":
		case "gAMA", "cHRM", "sRGB", "iCCP", "sBIT", "cICP", "mDCV", "cLLI": // colour
		default:
			continue
		}
		if !intact {
			break
		}
		start := len(s.data) + 4
		s.data = append(append(binary.BigEndian.AppendUint32(s.data, uint32(len(body))), name...), body...)
		s.data = binary.BigEndian.AppendUint32(s.data, crc32.ChecksumIEEE(s.data[start:]))
		if name == "IEND" && hasPixels {
			return s, nil
		}
	}
	return s, errDamaged
}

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

// The flags by which a WebP file's extended header announces metadata.
const (
	webpHasXMP  = 1 << 2
	webpHasExif = 1 << 3
)

func stripWebP(file []byte) (stripped, error) {
	const header, framing = 12, 8
	order := binary.LittleEndian
	s := stripped{data: slices.Clone(file[:header]), mime: "image/webp"}
	end := uint64(order.Uint32(file[4:])) + framing
	if end < header || end > uint64(len(file)) {
		return s, errDamaged
	}
	var extended, hasPixels bool
	for rest := file[header:end]; len(rest) >= framing; {
		name, size := string(rest[:4]), order.Uint32(rest[4:])
		if uint64(size) > uint64(len(rest)-framing) {
			return s, errDamaged
		}
		body := rest[framing : framing+size]
		rest = rest[min(len(rest), framing+len(body)+len(body)%2):]

		switch {
		case name == "VP8X" && len(body) >= 10 && len(s.data) == header:
			extended = true
			s.width, s.height = int(order.Uint32(body[3:])>>8)+1, int(order.Uint32(body[6:])>>8)+1
		case name == "VP8 " && len(body) >= 10 && !extended:
			s.width, s.height = int(order.Uint16(body[6:])&0x3fff), int(order.Uint16(body[8:])&0x3fff)
		case name == "VP8L" && len(body) >= 5 && !extended:
			bits := order.Uint32(body[1:])
			s.width, s.height = int(bits&0x3fff)+1, int(bits>>14&0x3fff)+1
		case name == "EXIF" && extended && s.orientation == 0:
			if s.orientation = orientationIn(body); s.orientation == 0 {
				continue
			}
			body = s.orientation.exif()
		case !slices.Contains([]string{"VP8 ", "VP8L", "ALPH", "ICCP", "ANIM", "ANMF"}, name):
			continue
		}
		hasPixels = hasPixels || name == "VP8 " || name == "VP8L" || name == "ANMF"
		s.data = append(order.AppendUint32(append(s.data, name...), uint32(len(body))), body...)
		s.data = append(s.data, make([]byte, len(body)%2)...)
	}
	if !hasPixels {
		return s, errDamaged
	}
	if extended {
		flags := &s.data[header+framing]
		if *flags &^= webpHasXMP | webpHasExif; s.orientation != 0 {
			*flags |= webpHasExif
		}
	}
	order.PutUint32(s.data[4:], uint32(len(s.data)-framing))
	return s, nil
}
