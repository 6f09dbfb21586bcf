package filestore

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math"
	"os"
)

// lines reads lines of any length, without copying those that fit its buffer.
type lines struct{ r *bufio.Reader }

func newLines(f *os.File, offset int64) lines {
	size := 4 << 10
	if offset == 0 {
		size = 256 << 10
	}
	return lines{bufio.NewReaderSize(io.NewSectionReader(f, offset, math.MaxInt64-offset), size)}
}

// next returns a line with its newline, or what is left and io.EOF.
func (l lines) next() ([]byte, error) {
	line, err := l.r.ReadSlice('\n')
	if !errors.Is(err, bufio.ErrBufferFull) {
		return line, err
	}
	head := bytes.Clone(line)
	rest, err := l.r.ReadBytes('\n')
	return append(head, rest...), err
}
