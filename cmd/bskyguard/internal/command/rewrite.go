package command

import (
	"context"
	"errors"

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
	if err := a.checkCanConfirm(cmd); err != nil {
		return nil, err
	}
	err := a.open(ctx, mustExist)
	return (*journal.Journal)(a.ledger), err
}

func rewriteError(err error) error {
	if errors.Is(err, journal.ErrRewriting) {
		return exitError{err, exitTryAgain}
	}
	return err
}
