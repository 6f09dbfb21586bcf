package command

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v3"
	"golang.org/x/term"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// No draft can make a line or a listing longer than these, in bytes before escaping.
const (
	maxLine    = 12_000 // more than the longest message that the platform takes
	maxExcerpt = 1_200  // of a text or a reason, in a listing of many
)

// A console is the program's only way to print and to ask. Drafts, labels and servers'
// messages are other people's text, so it escapes every control character and
// every invisible one. A command prints its result both as text and as JSON, and
// the console writes the one that was asked for.
type console struct {
	stdin          io.Reader
	answers        *bufio.Scanner // of stdin
	stdout, stderr io.Writer
	json           bool
	log            *slog.Logger // set by a command that keeps running; it then takes the warnings

	wrote    bool
	writeErr error

	done  atomic.Int64 // how much of the work, where that is counted
	mu    sync.Mutex   // guards stderr, busy and drawn
	busy  bool
	drawn int // the length of the line of progress
}

// Write sends p to standard output as it is. After one error it writes no more,
// and Run reports that error, so callers that print need not check.
func (c *console) Write(p []byte) (n int, err error) {
	c.setBusy(false)
	c.wrote = true
	if c.writeErr == nil {
		n, c.writeErr = c.stdout.Write(p)
	}
	return n, c.writeErr
}

// print writes one line, except under --json.
func (c *console) print(format string, args ...any) {
	if !c.json {
		fmt.Fprintln(c, visible(fmt.Sprintf(format, args...)))
	}
}

// printLines writes each line of text after prefix, so that none of them can
// pass for the program's own.
func (c *console) printLines(prefix, text string) {
	for line := range strings.SplitSeq(text, "\n") {
		c.print("%s%s", prefix, line)
	}
}

func (c *console) printTable(rows [][]string) {
	if c.json {
		return
	}
	w := tabwriter.NewWriter(c, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = visible(cell)
		}
		fmt.Fprintln(w, strings.TrimRight(strings.Join(row, "\t"), "\t"))
	}
	_ = w.Flush() // Write has kept the error.
}

// printJSON writes v on one line, but only under --json.
func (c *console) printJSON(v any) {
	if !c.json {
		return
	}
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

// printResult writes v under --json, and otherwise one line.
func (c *console) printResult(v any, format string, args ...any) {
	c.printJSON(v)
	c.print(format, args...)
}

// printList writes all under --json, the line none if it is empty, and otherwise a table.
func printList[T any](c *console, all []T, none string, heading []string, row func(T) []string) {
	if c.json || len(all) == 0 {
		c.printResult(list(all), "%s", none)
		return
	}
	table := [][]string{heading}
	for _, v := range all {
		table = append(table, row(v))
	}
	c.printTable(table)
}

// list makes a nil slice print as [] and not as null.
func list[T any](values []T) []T {
	if values == nil {
		return []T{}
	}
	return values
}

func visible(s string) string { return plain.Line(preview.Mark(shorten(s, maxLine)).String()) }

// shorten cuts s to at most limit bytes, and says how much is left out.
func shorten(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	start := strings.ToValidUTF8(s[:limit], "")
	return fmt.Sprintf("%s... [%d more bytes are not shown]", start, len(s)-len(start))
}

// warn writes a message to standard error.
func (c *console) warn(format string, args ...any) {
	prefix := "bskyguard: "
	message := hidePasswords(strings.ReplaceAll(fmt.Sprintf(format, args...), prefix, "")) // The library's errors have it too.
	if c.log != nil {
		c.log.Warn(message)
		return
	}
	for line := range strings.SplitSeq(message, "\n") {
		fmt.Fprintln(standardError{c}, prefix+visible(line))
		prefix = "  "
	}
}

// logger writes to standard error. Its handlers escape control characters.
func (c *console) logger(level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if c.json {
		return slog.New(slog.NewJSONHandler(standardError{c}, options))
	}
	return slog.New(slog.NewTextHandler(standardError{c}, options))
}

type standardError struct{ *console }

func (e standardError) Write(p []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.eraseProgress()
	return e.stderr.Write(p)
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

// showProgress draws a line on a terminal each second that the console is busy, until
// the process ends. Printing a result ends being busy.
func (c *console) showProgress() {
	start := time.Now()
	for range time.Tick(time.Second) {
		line := fmt.Sprint("working, ", time.Since(start).Round(time.Second))
		if n := c.done.Load(); n > 0 {
			line += fmt.Sprintf(", %d done", n)
		}
		c.mu.Lock()
		if c.busy {
			c.eraseProgress()
			c.drawn, _ = fmt.Fprint(c.stderr, line)
		}
		c.mu.Unlock()
	}
}

func (c *console) setBusy(busy bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.eraseProgress()
	c.busy = busy && c.log == nil
}

// eraseProgress needs c.mu. Spaces work on every console; escape codes do not.
func (c *console) eraseProgress() {
	if c.drawn > 0 {
		fmt.Fprintf(c.stderr, "\r%*s\r", c.drawn, "")
		c.drawn = 0
	}
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// ask returns the next line of input, or io.EOF if there is none.
func (c *console) ask(ctx context.Context, question string) (string, error) {
	// What could not be shown must not be agreed to.
	if _, err := fmt.Fprint(c, question, " "); err != nil {
		return "", err
	}
	answer, err := interruptible(ctx, c.readLine)
	if err != nil || !isTerminal(c.stdin) { // Otherwise the terminal echoed the newline.
		c.print("%s", answer)
	}
	c.setBusy(true)
	return answer, err
}

// askSecret is ask, and does not show the answer.
func (c *console) askSecret(ctx context.Context, question string) (string, error) {
	read := c.readLine
	if f, ok := c.stdin.(*os.File); ok && isTerminal(f) {
		state, err := term.GetState(int(f.Fd()))
		if err != nil {
			return "", err
		}
		defer func() { _ = term.Restore(int(f.Fd()), state) }() // Ctrl-C would leave the echo off.
		read = func() (string, error) {
			typed, err := term.ReadPassword(int(f.Fd()))
			return strings.TrimSpace(string(typed)), err
		}
	}
	fmt.Fprint(c, visible(question), " ")
	defer c.print("")
	return interruptible(ctx, read)
}

func (c *console) readLine() (string, error) {
	if !c.answers.Scan() {
		return "", cmp.Or(c.answers.Err(), io.EOF)
	}
	return strings.TrimSpace(c.answers.Text()), nil
}

// confirm reports whether to do something that cannot be taken back. It asks unless
// the confirmFlags answer. done completes "nothing was".
func (c *console) confirm(ctx context.Context, cmd *cli.Command, question, done string) (bool, error) {
	if cmd.Bool("dry-run") || cmd.Bool("yes") {
		c.setBusy(true)
		return !cmd.Bool("dry-run"), nil
	}
	answer, err := c.ask(ctx, question+" [y/N]")
	switch {
	case errors.Is(err, io.EOF):
		return false, badInput("nobody answered, so nothing was %s; --yes goes ahead without asking", done)
	case err != nil:
		return false, err
	case strings.EqualFold(answer, "y"), strings.EqualFold(answer, "yes"):
		return true, nil
	}
	c.print("Nothing was %s.", done)
	return false, nil
}

// interruptible calls read, but returns as soon as ctx ends, so that Ctrl-C ends
// a wait for input. A blocked read cannot be cancelled, so its goroutine is left
// running; the process is about to exit.
func interruptible[T any](ctx context.Context, read func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := read()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		return *new(T), context.Cause(ctx)
	}
}
