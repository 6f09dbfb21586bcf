package picture

import (
	"encoding/binary"
	"hash/crc32"
)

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
