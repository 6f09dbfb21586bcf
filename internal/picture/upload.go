package picture

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
)

// maxCleaned is the size of the largest upload that is cleaned, which takes it
// whole into memory. It is over twice what a post's image may be.
const maxCleaned = 5_000_000

// ErrPosition is the error of an upload that says where it was made, and from
// which that cannot be removed.
var ErrPosition = fmt.Errorf("it holds a GPS position, which can be removed only from an undamaged JPEG, PNG, WebP or GIF image of up to %d bytes; "+
	"convert it to one, or remove its metadata", maxCleaned)

// An Upload is a file as it may be published.
type Upload struct {
	// Reader fails with ErrPosition before it gives all of a file that has one.
	io.Reader
	// Size is negative if it is not known.
	Size int64
	// Replaces is the CID of the file as it came, if anything was removed from it.
	Replaces string
}

// Clean takes an upload of any kind, whose size is negative if it is not known. It
// removes an image's metadata, as [Prepare] does. Any other file streams unchanged,
// and is searched for a position on the way.
func Clean(file io.Reader, size int64) (Upload, error) {
	r := bufio.NewReader(file)
	start, err := r.Peek(signatureLength)
	if err != nil && !errors.Is(err, io.EOF) {
		return Upload{}, err
	}
	strip := stripperFor(start)
	if strip == nil || size > maxCleaned {
		return Upload{Reader: &searcher{r: r}, Size: size}, nil
	}

	// A buffer that grew as it filled would take twice the memory.
	room := size
	if room < 0 {
		room = maxCleaned + 1
	}
	buffer := bytes.NewBuffer(make([]byte, 0, room+bytes.MinRead))
	if _, err := buffer.ReadFrom(io.LimitReader(r, maxCleaned+1)); err != nil {
		return Upload{}, err
	}
	data := buffer.Bytes()
	if len(data) <= maxCleaned {
		if s, err := strip(data); err == nil {
			clean := Upload{Reader: bytes.NewReader(s.data), Size: int64(len(s.data))}
			if !bytes.Equal(s.data, data) {
				clean.Replaces = cidOf(data)
			}
			return clean, nil
		}
	}
	return Upload{Reader: &searcher{r: io.MultiReader(bytes.NewReader(data), r)}, Size: size}, nil
}

// positionMarks are what comes before a position, whatever the container. Each is
// too long to turn up by chance in compressed pixels.
var positionMarks = []string{
	"\x88\x25\x00\x04\x00\x00\x00\x01",     // Exif's pointer to its GPS data, big-endian
	"\x25\x88\x04\x00\x01\x00\x00\x00",     // and little-endian
	"exif:GPSLatitude",                     // XMP
	"com.apple.quicktime.location.ISO6709", // an iPhone's video
	"loci\x00\x00\x00\x00",                 // 3GPP's, which ffmpeg writes to MP4
	"brobExif",                             // JPEG XL's compressed Exif, which cannot be searched
	"Raw profile type exif",                // the same in PNG
}

// longestMark is at least the length of anything that hasPosition looks for.
const longestMark = 64

func hasPosition(data []byte) bool {
	if slices.ContainsFunc(positionMarks, func(mark string) bool { return bytes.Contains(data, []byte(mark)) }) {
		return true
	}
	// Android's videos have a name, a length, a language and then a signed latitude.
	for {
		_, rest, found := bytes.Cut(data, []byte("\xa9xyz\x00"))
		if !found || len(rest) < 4 {
			return false
		}
		if rest[3] == '+' || rest[3] == '-' {
			return true
		}
		data = rest
	}
}

// A searcher passes on what it reads, until that shows a position.
type searcher struct {
	r      io.Reader
	window []byte // begins with the end of the last read, where a mark may have begun
	found  bool
}

func (s *searcher) Read(p []byte) (int, error) {
	n, err := s.r.Read(p)
	s.window = append(s.window, p[:n]...)
	s.found = s.found || hasPosition(s.window)
	if s.found {
		return 0, ErrPosition
	}
	s.window = slices.Delete(s.window, 0, max(0, len(s.window)-longestMark))
	return n, err
}
