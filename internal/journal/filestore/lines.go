package filestore

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
)

// lines reads lines of any length, without copying those that fit its buffer.
type lines struct{ r *bufio.Reader }

func newLines(f *os.File, from, to int64) lines {
	return lines{bufio.NewReaderSize(io.NewSectionReader(f, from, to-from), int(min(to-from, 256<<10))+1)}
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
