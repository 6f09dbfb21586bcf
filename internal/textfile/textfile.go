// Package textfile reads a file that a person or another program wrote, and
// words what is wrong with its lines.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns the text of r, with "\n" for every line ending. It is UTF-8
// unless a byte-order mark says UTF-16. Reading stops as soon as r has given
// more than limit MiB.
func Read(r io.Reader, limit int64) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit<<20+1))
	if err != nil {
		return "", err
	}
	if int64(len(data)) > limit<<20 {
		return "", fmt.Errorf("it is over the limit of %d MiB; split it", limit)
	}
	if data, _, err = transform.Bytes(encoding.BOMOverride(transform.Nop), data); err != nil {
		return "", err
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	n := 0
	for line := range strings.Lines(text) {
		if n++; !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return "", fmt.Errorf("line %d is not UTF-8 text, or holds a NUL; save the file as plain UTF-8", n)
		}
	}
	return text, nil
}

// Stray names the character that text starts with, if it is outside ASCII, and
// says what to type in its place. Word processors and web pages put such
// characters where a syntax allows none, and they are hard to see. It also names
// the fence that a model puts round a file.
func Stray(text string) string {
	switch r, _ := utf8.DecodeRuneInString(text); {
	case strings.HasPrefix(text, "```"):
		return "remove the Markdown fence"
	case text == "" || r < utf8.RuneSelf:
		return ""
	case r == '\u00a0' || r == '\u2007' || r == '\u202f':
		return fmt.Sprintf("it has a no-break space (%U); type an ordinary space", r)
	case unicode.Is(unicode.Quotation_Mark, r):
		return fmt.Sprintf(`it has %c (%[1]U); use straight quotes (")`, r)
	case !unicode.IsPrint(r):
		return fmt.Sprintf("it has an invisible character (%U); delete it, or type an ordinary space", r)
	default:
		return fmt.Sprintf("it has %c (%[1]U) outside quotes", r)
	}
}

// maxFaults keeps the wrong file altogether from filling the screen.
const maxFaults = 20

// Faults collects the bad lines of a file. The zero value has none.
type Faults struct{ errs []error }

// Add records what is wrong with a line, counted from 1.
func (f *Faults) Add(line int, err error) {
	if !f.Full() {
		f.errs = append(f.errs, fmt.Errorf("line %d: %w", line, err))
	}
}

// Full reports whether there are enough faults to stop reading.
func (f *Faults) Full() bool { return len(f.errs) == maxFaults }

// Err returns the faults, one a line, or nil.
func (f *Faults) Err() error {
	if f.Full() {
		return fmt.Errorf("%w\nstopped after %d bad lines", errors.Join(f.errs...), maxFaults)
	}
	return errors.Join(f.errs...)
}
