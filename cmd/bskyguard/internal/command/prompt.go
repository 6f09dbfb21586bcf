package command

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v3"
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

// confirm asks whether to do something that cannot be taken back, and says so if
// the answer is no. done completes "nothing was", and does completes "--yes".
func (a *app) confirm(ctx context.Context, question, done, does string) (bool, error) {
	answer, err := a.ask(ctx, bufio.NewScanner(a.stdin), question+" [y/N]")
	switch {
	case errors.Is(err, io.EOF):
		return false, badInput("nobody answered, so nothing was %s; --yes %s without asking", done, does)
	case err != nil:
		return false, err
	case strings.EqualFold(answer, "y"), strings.EqualFold(answer, "yes"):
		return true, nil
	}
	a.print("Nothing was %s.", done)
	return false, nil
}

// checkCanConfirm refuses a run that would have to ask in the middle of its JSON.
func (a *app) checkCanConfirm(cmd *cli.Command) error {
	if a.json && !cmd.Bool("yes") && !cmd.Bool("dry-run") {
		return badInput("with --json nobody can be asked; add --dry-run or --yes")
	}
	return nil
}
