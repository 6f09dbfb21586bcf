package command

import (
	"context"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (a *app) skipCommand() *cli.Command {
	return &cli.Command{
		Name: "skip", Usage: "record that a post or conversation was left unanswered", ArgsUsage: "TARGET", Action: a.skip,
		Description: "TARGET is the address of the post, or the ID of the conversation.",
		Flags: []cli.Flag{
			reasonFlag("`WHY` it was left unanswered"),
			&cli.StringFlag{Name: "bot", Usage: "also mark `ACCOUNT` as a bot, for the same reason"},
			&cli.StringSliceFlag{Name: "label", Usage: "a label, as `NAME=VALUE`"},
		},
	}
}

func (a *app) skip(ctx context.Context, cmd *cli.Command) error {
	s := ledgerfile.Skip{Target: cmd.Args().First(), Reason: cmd.String("reason"), Labels: map[string]string{}}
	if err := notBlank(s.Target); err != nil {
		return badInput("TARGET: %w", err)
	}
	labels, err := pairs(cmd, "label", "NAME=VALUE")
	if err != nil {
		return err
	}
	for _, label := range labels {
		s.Labels[label[0]] = label[1]
	}
	if cmd.IsSet("bot") {
		if s.Bot, err = resolveAccount(ctx, cmd.String("bot")); err != nil {
			return err
		}
	}
	if err := a.open(ctx, mayCreate); err != nil {
		return err
	}
	switch err := a.ledger.RecordSkip(ctx, s); {
	case err != nil:
		return err
	case a.json:
		a.printJSON(struct {
			Target string     `json:"target"`
			Bot    syntax.DID `json:"bot,omitempty"`
		}{s.Target, s.Bot})
	case s.Bot != "":
		a.print("Recorded the skip. %s is marked as a bot.", s.Bot)
	default:
		a.print("Recorded the skip.")
	}
	return nil
}
