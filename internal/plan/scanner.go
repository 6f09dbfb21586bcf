package plan

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A scanner yields the rows of a plan and knows the line of each.
type scanner struct {
	text    string
	decoder *jsontext.Decoder
	offset  int // where the latest row starts
	line    int // of offset
}

// next returns the next row, or io.EOF.
func (s *scanner) next() (jsontext.Value, error) {
	for {
		rest := strings.TrimLeft(s.text[s.decoder.InputOffset():], ", \t\n")
		if start := len(s.text) - len(rest); rest != "" {
			s.offset, s.line = start, s.lineOf(start)
		}
		kind, inArray := s.decoder.PeekKind(), s.decoder.StackDepth() > 0
		if bracket := kind == '[' && !inArray || kind == ']' && inArray; !bracket {
			value, err := s.decoder.ReadValue()
			return value, s.explain(err)
		}
		if _, err := s.decoder.ReadToken(); err != nil {
			return nil, s.explain(err)
		}
	}
}

func (s *scanner) lineOf(offset int) int {
	return s.line + strings.Count(s.text[s.offset:max(s.offset, offset)], "\n")
}

func (s *scanner) explain(err error) error {
	bad, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the file ends before this row, or the array, is closed")
	case errors.Is(err, jsontext.ErrDuplicateName):
		return fmt.Errorf("the field %q is given twice", bad.JSONPointer.LastToken())
	}
	if line := s.lineOf(int(bad.ByteOffset)); line != s.line {
		return fmt.Errorf("the row that starts here is not JSON: on line %d, %w", line, bad.Err)
	}
	return fmt.Errorf("not JSON: %w", bad.Err)
}
