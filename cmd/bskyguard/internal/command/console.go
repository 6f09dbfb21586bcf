package command

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"regexp"
	"strings"
	"text/tabwriter"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// A console is the program's only way to print. Drafts, labels and servers'
// messages are other people's text, so it escapes every control character and
// every invisible one.
type console struct {
	stdout, stderr io.Writer
	json           bool
	warnings       *slog.Logger // if set, in place of stderr

	wrote    bool
	writeErr error
}

// Write sends p to standard output as it is. After one error it writes no more,
// and Run reports that error, so callers that print need not check.
func (c *console) Write(p []byte) (n int, err error) {
	if c.wrote = true; c.writeErr == nil {
		n, c.writeErr = c.stdout.Write(p)
	}
	return n, c.writeErr
}

// print writes one line.
func (c *console) print(format string, args ...any) {
	fmt.Fprintln(c, visible(fmt.Sprintf(format, args...)))
}

// No draft can make a line or a listing longer than these, in bytes before escaping.
const (
	maxLine    = 12_000 // more than the longest message that the platform takes
	maxExcerpt = 1_200  // of a text or a reason, in a listing of many
)

func visible(s string) string { return plain.Line(preview.Mark(shorten(s, maxLine)).String()) }

// shorten cuts s to at most limit bytes, and says how much is left out.
func shorten(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	start := strings.ToValidUTF8(s[:limit], "")
	return fmt.Sprintf("%s... [%d more bytes are not shown]", start, len(s)-len(start))
}

// printLines writes each line of text after prefix, so that none of them can
// pass for the program's own.
func (c *console) printLines(prefix, text string) {
	for line := range strings.SplitSeq(text, "\n") {
		c.print("%s%s", prefix, line)
	}
}

func (c *console) printTable(rows [][]string) {
	w := tabwriter.NewWriter(c, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = visible(cell)
		}
		fmt.Fprintln(w, strings.TrimRight(strings.Join(row, "\t"), "\t"))
	}
	_ = w.Flush() // Write has kept the error.
}

// printJSON writes v on one line.
func (c *console) printJSON(v any) {
	var b strings.Builder
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	if err := e.Encode(v); err != nil {
		c.writeErr = err
		return
	}
	// encoding/json leaves some control characters unescaped. plain.Line escapes them
	// in a form that is valid JSON, except for DEL, which is therefore replaced here.
	fmt.Fprintln(c, plain.Line(strings.ReplaceAll(strings.TrimSuffix(b.String(), "\n"), "\x7f", `\u007f`)))
}

// warn writes a message to standard error.
func (c *console) warn(format string, args ...any) {
	prefix := "bskyguard: "
	message := strings.ReplaceAll(fmt.Sprintf(format, args...), prefix, "") // The library's errors have it too.
	if c.warnings != nil {
		c.warnings.Warn(hidePasswords(message))
		return
	}
	for line := range strings.SplitSeq(hidePasswords(message), "\n") {
		fmt.Fprintln(c.stderr, prefix+visible(line))
		prefix = "  "
	}
}

var (
	userPassword  = regexp.MustCompile(`(?i)(postgres(?:ql)?:/+[^\s:/]*:).*@`)
	fieldPassword = regexp.MustCompile(`(?i)(password=)[^\s&"]+`)
)

// hidePasswords masks the password of any database address in s. An address that
// was typed in the wrong place comes back in the message about a bad argument.
func hidePasswords(s string) string {
	return fieldPassword.ReplaceAllString(userPassword.ReplaceAllString(s, "${1}xxxxx@"), "${1}xxxxx")
}

// list makes a nil slice print as [] and not as null.
func list[T any](values []T) []T {
	if values == nil {
		return []T{}
	}
	return values
}
