package command

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
)

// ask returns the next line of answers, or io.EOF if there is none.
func (a *app) ask(ctx context.Context, answers *bufio.Scanner, question string) (string, error) {
	// What could not be shown must not be agreed to.
	if _, err := fmt.Fprint(a, question, " "); err != nil {
		return "", err
	}
	answer, err := interruptible(ctx, func() (string, error) {
		if !answers.Scan() {
			return "", cmp.Or(answers.Err(), io.EOF)
		}
		return strings.TrimSpace(answers.Text()), nil
	})
	if err != nil || !isTerminal(a.stdin) { // Otherwise the terminal echoed the newline.
		a.print("%s", answer)
	}
	return answer, err
}
