package plan

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/internal/textfile"
)

// newDecoder leaves names that are given twice to whoever reads the object. To
// find them here would mean remembering every name of one that is far too large.
func newDecoder(r io.Reader) *jsontext.Decoder {
	return jsontext.NewDecoder(r, jsontext.AllowDuplicateNames(true))
}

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
	}
	at := min(int(bad.ByteOffset), len(s.text))
	cause := cmp.Or(habit(s.text[:at], s.text[at:]), bad.Err.Error())
	if line := s.lineOf(at); line != s.line {
		return fmt.Errorf("the row that starts here is not JSON: on line %d, %s", line, cause)
	}
	return fmt.Errorf("not JSON: %s", cause)
}

// habit names the usual ways in which a model or a script strays from JSON, from
// the text on either side of the error.
func habit(before, after string) string {
	next := strings.TrimLeft(after, ", \t\n")
	comma := strings.HasPrefix(after, ",") || strings.HasSuffix(strings.TrimSpace(before), ",")
	switch {
	case strings.HasPrefix(after, "```"):
		return "remove the Markdown fence"
	case strings.HasPrefix(after, "/"), strings.HasPrefix(after, "#"):
		return "JSON has no comments"
	case strings.HasPrefix(after, "NaN"), strings.HasPrefix(after, "Infinity"):
		return "JSON has no NaN or Infinity; write null"
	case comma && (next == "" || next[0] == '}' || next[0] == ']'):
		return "remove the trailing comma"
	}
	return textfile.Stray(after)
}
