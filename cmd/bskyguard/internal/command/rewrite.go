package command

import (
	"context"
	"errors"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/ledgerfile"
)

// This file has what compact and erase share: both rewrite the ledger.

func rewriteFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "dry-run", Usage: "only say what would be done"},
		&cli.BoolFlag{Name: "yes", Usage: "do not ask"},
	}
}

func (a *app) openToRewrite(ctx context.Context, cmd *cli.Command) error {
	if err := a.checkCanConfirm(cmd); err != nil {
		return err
	}
	return a.open(ctx, mustExist)
}

func rewriteError(err error) error {
	if errors.Is(err, ledgerfile.ErrRewriting) {
		return exitError{err, exitTryAgain}
	}
	return err
}
