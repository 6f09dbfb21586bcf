package command

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"text/tabwriter"

	"github.com/bskyguard/bskyguard/internal/plain"
)

// A console is the program's only way to print. Drafts, labels and servers'
// messages are other people's text, so it escapes every control character.
type console struct {
	stdout, stderr io.Writer
	json           bool

	wrote    bool
	writeErr error
}

// Write sends p to standard output as it is.
func (c *console) Write(p []byte) (n int, err error) {
	if c.wrote = true; c.writeErr == nil {
		n, c.writeErr = c.stdout.Write(p)
	}
	return n, c.writeErr
}

// print writes one line.
func (c *console) print(format string, args ...any) {
	fmt.Fprintln(c, plain.Line(fmt.Sprintf(format, args...)))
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
			row[i] = plain.Line(cell)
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
	// JSON leaves some control characters raw. Apart from DEL's, print's
	// escapes are JSON's own.
	c.print("%s", strings.ReplaceAll(strings.TrimSuffix(b.String(), "\n"), "\x7f", `\u007f`))
}

// warn writes a message to standard error.
func (c *console) warn(format string, args ...any) {
	prefix := "bskyguard: "
	message := strings.ReplaceAll(fmt.Sprintf(format, args...), prefix, "") // The library's errors have it too.
	for line := range strings.SplitSeq(hidePasswords(message), "\n") {
		fmt.Fprintln(c.stderr, prefix+plain.Line(line))
		prefix = "  "
	}
}

var (
	userPassword  = regexp.MustCompile(`(?i)(postgres(?:ql)?:/+[^\s:/]*:).*@`)
	fieldPassword = regexp.MustCompile(`(?i)(password=)[^\s&"]+`)
)

// hidePasswords is for a database's URL that was typed in the wrong place, and
// so comes back in a message about a bad argument.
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
