package picture

import (
	"encoding/binary"
	"slices"
)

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
