package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/urfave/cli/v3"
	"golang.org/x/sync/errgroup"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/botlist"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/textfile"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	accountHelp = "An account is a DID, a handle or a profile URL. Resolving a handle needs an account that was set up, or $" + envHost + "."
	maxLookups  = 8 // handles that are resolved at once
)

func (a *app) peopleCommands() []*cli.Command {
	importCommand := func(verb string, action cli.ActionFunc) *cli.Command {
		return &cli.Command{
			Name: "import", Usage: verb + " the accounts in a file: one a line, each with an optional reason; - is standard input", ArgsUsage: "FILE", Action: action,
			Flags: []cli.Flag{&cli.StringFlag{Name: "reason", Usage: "`WHY`, for lines that give no reason", DefaultText: "imported from FILE", Validator: notBlank}},
		}
	}
	return []*cli.Command{
		{Name: "bots", Usage: "list and record the accounts that must not be answered", Description: accountHelp, Commands: []*cli.Command{
			{Name: "list", Usage: "list the accounts whose latest verdict is that they are bots", Action: a.withLedger(a.listBots)},
			{Name: "mark", Usage: "record that an account is a bot", ArgsUsage: "ACCOUNT", Flags: []cli.Flag{reasonFlag("`WHY` it is a bot")},
				Action: a.aboutPerson((*ledgerfile.Ledger).MarkBot, standing{Bot: new(true)}, "is marked as a bot")},
			{Name: "clear", Usage: "record that an account may be answered", ArgsUsage: "ACCOUNT", Flags: []cli.Flag{reasonFlag("`WHY` it may be answered")},
				Action: a.aboutPerson((*ledgerfile.Ledger).ClearBot, standing{Bot: new(false)}, "may be answered")},
			importCommand("mark", a.importBots),
		}},
		{Name: "optout", Usage: "list and record the accounts that asked to be left alone", Description: accountHelp, Commands: []*cli.Command{
			{Name: "list", Usage: "list the opt-outs", Action: a.withLedger(a.listOptOuts)},
			{Name: "add", Usage: "refuse every write that reaches an account", ArgsUsage: "ACCOUNT", Flags: []cli.Flag{reasonFlag("`WHY`, such as where it asked")},
				Action: a.aboutPerson((*ledgerfile.Ledger).OptOut, standing{OptedOut: new(true)}, "will be left alone")},
			{Name: "remove", Usage: "withdraw an account's opt-out", ArgsUsage: "ACCOUNT",
				Flags: []cli.Flag{&cli.StringFlag{Name: "reason", Usage: "`WHY` it is withdrawn"}}, Action: a.withLedger(a.removeOptOut)},
			importCommand("add", a.importOptOuts),
		}},
		{
			Name: "skip", Usage: "record that a post or conversation was left unanswered", ArgsUsage: "TARGET", Action: a.skip,
			Description: "TARGET is the address of the post, or the ID of the conversation.",
			Flags: []cli.Flag{
				reasonFlag("`WHY` it was left unanswered"),
				&cli.StringFlag{Name: "bot", Usage: "also mark `ACCOUNT` as a bot, for the same reason"},
				&cli.StringSliceFlag{Name: "label", Usage: "a label, as `NAME=VALUE`"},
			},
		},
	}
}

// A standing is what is now known of a person, for JSON. It has one of Bot and OptedOut.
type standing struct {
	DID      syntax.DID `json:"did"`
	Bot      *bool      `json:"bot,omitempty"`
	OptedOut *bool      `json:"optedOut,omitempty"`
}

// aboutPerson is the action of a command that records something of the account in its
// argument. said is the rest of a sentence about them.
func (a *app) aboutPerson(record func(*ledgerfile.Ledger, context.Context, syntax.DID, string) error, s standing, said string) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) (err error) {
		if s.DID, err = a.resolveAccount(ctx, cmd.Args().First()); err != nil {
			return err
		}
		if err := a.open(ctx, mayCreate); err != nil {
			return err
		}
		if err := record(a.ledger, ctx, s.DID, cmd.String("reason")); err != nil {
			return err
		}
		a.printResult(s, "%s %s.", s.DID, said)
		return nil
	}
}

func (a *app) removeOptOut(ctx context.Context, cmd *cli.Command) error {
	did, err := a.resolveAccount(ctx, cmd.Args().First())
	if err != nil {
		return err
	}
	changed, err := a.ledger.RemoveOptOut(ctx, did, cmd.String("reason"))
	if err != nil {
		return err
	}
	said := "may be reached again"
	if !changed {
		said = "had not opted out, so nothing changed"
	}
	a.printResult(standing{DID: did, OptedOut: new(false)}, "%s %s.", did, said)
	return nil
}

func (a *app) listBots(ctx context.Context, _ *cli.Command) error {
	all, err := a.ledger.Bots(ctx)
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(v batchctx.Verdict) bool { return v.Account != "" && !a.shows(v.Account) })
	printList(&a.console, all, "No account is marked as a bot.", []string{"ACCOUNT", "VERDICTS", "LATEST", "REASON"},
		func(v batchctx.Verdict) []string {
			if v.Account != "" {
				v.Reason += fmt.Sprintf(" (only for %s)", a.personOf(v.Account))
			}
			return []string{v.DID.String(), strconv.Itoa(v.Count), v.At.Format(time.RFC3339), v.Reason}
		})
	return nil
}

func (a *app) listOptOuts(ctx context.Context, _ *cli.Command) error {
	all, err := a.ledger.OptOuts(ctx)
	if err != nil {
		return err
	}
	printList(&a.console, all, "Nobody has opted out.", []string{"ACCOUNT", "SINCE", "REASON"},
		func(o batchctx.OptOut) []string { return []string{o.DID.String(), o.At.Format(time.RFC3339), o.Reason} })
	return nil
}

func (a *app) importBots(ctx context.Context, cmd *cli.Command) error {
	marks, err := a.readPeople(ctx, cmd)
	if err != nil {
		return err
	}
	if err := a.ledger.MarkBots(ctx, marks...); err != nil {
		return err
	}
	a.printResult(map[string]int{"verdicts": len(marks)}, "Recorded %s.", plain.Count(len(marks), "verdict"))
	return nil
}

func (a *app) importOptOuts(ctx context.Context, cmd *cli.Command) error {
	people, err := a.readPeople(ctx, cmd)
	if err != nil {
		return err
	}
	var all []batchctx.OptOut
	for _, p := range people {
		all = append(all, batchctx.OptOut{DID: p.DID, Reason: p.Reason})
	}
	if err := a.ledger.OptOutAll(ctx, all...); err != nil {
		return err
	}
	a.printResult(map[string]int{"optOuts": len(all)}, "Recorded %s.", plain.Count(len(all), "opt-out"))
	return nil
}

// readPeople returns each account of an import's file by DID, with a reason.
// It opens the ledger only once the whole list is known to be good.
func (a *app) readPeople(ctx context.Context, cmd *cli.Command) ([]ledgerfile.BotMark, error) {
	path := cmd.Args().First()
	entries, err := readInput(ctx, a.stdin, path, botlist.Read)
	if err != nil {
		return nil, err
	}
	a.setBusy(true)
	people := make([]ledgerfile.BotMark, len(entries))
	lookups, lookupCtx := errgroup.WithContext(ctx)
	lookups.SetLimit(maxLookups)
	for i, e := range entries {
		people[i].Reason = cmp.Or(e.Reason, cmd.String("reason"), "imported from "+filepath.Base(inputName(path)))
		lookups.Go(func() (err error) {
			people[i].DID, err = a.resolve(lookupCtx, e.Account, "")
			a.done.Add(1)
			return err
		})
	}
	if err := lookups.Wait(); err != nil {
		return nil, fmt.Errorf("nothing was imported: %w", err)
	}
	var faults textfile.Faults
	for i, e := range entries {
		if people[i].DID == "" {
			faults.Add(e.Line, errors.New(noSuchHandle+e.Account.String()))
		}
	}
	if err := faults.Err(); err != nil {
		return nil, badFile(path, err)
	}
	return people, a.open(ctx, mayCreate)
}

func (a *app) skip(ctx context.Context, cmd *cli.Command) error {
	s := ledgerfile.Skip{Account: a.only, Target: cmd.Args().First(), Reason: cmd.String("reason"), Labels: map[string]string{}}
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
	result, said := map[string]string{"target": s.Target}, "Recorded the skip."
	if cmd.IsSet("bot") {
		if s.Bot, err = a.resolveAccount(ctx, cmd.String("bot")); err != nil {
			return err
		}
		result["bot"] = s.Bot.String()
		said += fmt.Sprintf(" %s is marked as a bot.", s.Bot)
	}
	if err := a.open(ctx, mayCreate); err != nil {
		return err
	}
	if err := a.ledger.RecordSkip(ctx, s); err != nil {
		return err
	}
	a.printResult(result, "%s", said)
	return nil
}
