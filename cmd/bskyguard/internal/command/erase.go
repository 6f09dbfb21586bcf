package command

import (
	"context"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/internal/journal/upkeep"
	"github.com/bskyguard/bskyguard/internal/plain"
)

func (a *app) eraseCommand() *cli.Command {
	return &cli.Command{
		Name: "erase", Usage: "remove the texts addressed to a person from the ledger and its archives", ArgsUsage: "ACCOUNT",
		Description: accountHelp, Action: a.erase,
		Flags: append([]cli.Flag{
			&cli.StringSliceFlag{Name: "convo", Usage: "the `ID` of a conversation that they are in, if the ledger cannot tell"},
		}, rewriteFlags()...),
	}
}

func (a *app) erase(ctx context.Context, cmd *cli.Command) error {
	did, err := resolveAccount(ctx, cmd.Args().First())
	if err != nil {
		return err
	}
	ledger, err := a.openToRewrite(ctx, cmd)
	if err != nil {
		return err
	}
	who, others := upkeep.Person{DID: did, Convos: cmd.StringSlice("convo")}, []string(nil)
	run := func(doing string, dryRun bool) (upkeep.Erasure, error) {
		p := a.progress(doing)
		defer p.stop()
		e, err := upkeep.Erase(ctx, ledger, who, upkeep.Options{DryRun: dryRun, Progress: func() { p.done.Add(1) }})
		e.UnknownConvos = slices.DeleteFunc(e.UnknownConvos, func(id string) bool { return slices.Contains(others, id) })
		return e, rewriteError(err)
	}

	plan, err := run("reading the ledger", true)
	if err == nil && len(plan.UnknownConvos) > 0 && hasCredentials() {
		others = a.sortConvos(ctx, &who, plan.UnknownConvos)
		plan, err = run("reading the ledger", true)
	}
	if err != nil {
		return err
	}
	if dryRun := cmd.Bool("dry-run"); dryRun || !cmd.Bool("yes") {
		if a.printErasure("To erase:", who, plan); dryRun {
			return nil
		}
		if yes, err := a.confirm(ctx, "Erase for good?", "changed", "goes ahead"); !yes {
			return err
		}
	}
	done, err := run("erasing", false)
	if err != nil {
		return err
	}
	a.printErasure("Erased", who, done)
	if a.json {
		return nil
	}
	a.print("What was sent is still on Bluesky. Copies, exports and backups are beyond this command.")
	if location, _ := a.locate(); isDatabase(location) {
		a.print("So is PostgreSQL's WAL.")
	}
	return nil
}

// sortConvos asks the platform who is in some conversations. It adds to who those
// that they are in, and returns those that they are not.
func (a *app) sortConvos(ctx context.Context, who *upkeep.Person, ids []string) (others []string) {
	source := a.background(ctx)
	for _, id := range ids {
		c := &preview.Conversation{ID: id}
		source.Fill(ctx, &preview.Draft{Account: preview.Person{DID: who.DID}, Conversation: c})
		switch {
		case slices.ContainsFunc(c.Members, func(p preview.Person) bool { return p.DID == who.DID }):
			who.Convos = append(who.Convos, id)
		case len(c.Members) == 2: // A group's members are not all listed.
			others = append(others, id)
		}
	}
	return others
}

func (a *app) printErasure(verb string, who upkeep.Person, e upkeep.Erasure) {
	if a.json {
		a.printJSON(struct {
			DID string `json:"did"`
			upkeep.Erasure
		}{who.DID.String(), e})
		return
	}
	a.print("%s %s addressed to %s.", verb, plain.Count(e.Texts, "text"), who.DID)
	if e.Rejected > 0 {
		a.print("That rejects %s that could still be sent.", plain.Count(e.Rejected, "draft"))
	}
	if e.Damaged > 0 {
		a.print("%s %s that had been set aside.", verb, plain.Count(e.Damaged, "damaged row"))
	}
	for _, archive := range e.Archives {
		if archive.Error == "" {
			a.print("%s %s in the archive %s", verb, plain.Count(archive.Texts, "text"), archive.Path)
		} else {
			a.print("Cannot reach the archive %s (%s). Run erase on it where it is, with --ledger.", archive.Path, archive.Error)
		}
	}
	for _, id := range e.UnknownConvos {
		a.print("Cannot tell who is in conversation %s, which has drafts. If they are, add --convo %[1]s", id)
	}
}
