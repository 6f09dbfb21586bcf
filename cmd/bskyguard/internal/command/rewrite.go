package command

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// This file has what compact and erase share: both rewrite the ledger.

func rewriteFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "dry-run", Usage: "only say what would be done"},
		&cli.BoolFlag{Name: "yes", Usage: "do not ask"},
	}
}

func (a *app) openToRewrite(ctx context.Context, cmd *cli.Command) (*journal.Journal, error) {
	if a.json && !cmd.Bool("yes") && !cmd.Bool("dry-run") {
		return nil, badInput("with --json nobody can be asked; add --dry-run or --yes")
	}
	err := a.open(ctx, mustExist)
	return (*journal.Journal)(a.ledger), err
}

func (a *app) confirmRewrite(ctx context.Context, question string) (bool, error) {
	answer, err := a.ask(ctx, bufio.NewScanner(a.stdin), question+" [y/N]")
	if errors.Is(err, io.EOF) {
		return false, badInput("nobody answered, so nothing was changed; --yes goes ahead without asking")
	}
	yes := strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes")
	if err == nil && !yes {
		a.print("Nothing was changed.")
	}
	return yes && err == nil, err
}

func rewriteError(err error) error {
	if errors.Is(err, journal.ErrRewriting) {
		return exitError{err, exitTryAgain}
	}
	return err
}

// imagesError explains a failure to drop kept images. A ledger may have no place for any.
func imagesError(err error) error {
	if err == nil || errors.Is(err, journal.ErrNoBlobStore) {
		return nil
	}
	return fmt.Errorf("the rows are done, but not the kept images, so run this again: %w", err)
}
