package command

import (
	"context"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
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
	if err := a.openToRewrite(ctx, cmd); err != nil {
		return err
	}
	convos := cmd.StringSlice("convo")
	var others []string // conversations that they are not in
	run := func(doing string, dryRun bool) (ledgerfile.Erasure, error) {
		p := a.progress(doing)
		defer p.stop()
		e, err := a.ledger.Erase(ctx, did, convos, ledgerfile.UpkeepOptions{DryRun: dryRun, Progress: func() { p.done.Add(1) }})
		e.UnknownConvos = slices.DeleteFunc(e.UnknownConvos, func(id string) bool { return slices.Contains(others, id) })
		return e, rewriteError(err)
	}

	plan, err := run("reading the ledger", true)
	if err == nil && len(plan.UnknownConvos) > 0 && hasCredentials() {
		var theirs []string
		theirs, others = a.sortConvos(ctx, did, plan.UnknownConvos)
		convos = append(convos, theirs...)
		plan, err = run("reading the ledger", true)
	}
	if err != nil {
		return err
	}
	if dryRun := cmd.Bool("dry-run"); dryRun || !cmd.Bool("yes") {
		if a.printErasure("To erase:", did, plan); dryRun {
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
	a.printErasure("Erased", did, done)
	if a.json {
		return nil
	}
	a.print("What was sent is still on Bluesky. Copies, exports and backups are beyond this command.")
	if location, _ := a.locate(); isDatabase(location) {
		a.print("So is PostgreSQL's WAL.")
	}
	return nil
}

// sortConvos asks the platform who is in some conversations. It returns those that
// did is in, and those that did is not.
func (a *app) sortConvos(ctx context.Context, did syntax.DID, ids []string) (theirs, others []string) {
	source := a.background(ctx)
	for _, id := range ids {
		c := &preview.Conversation{ID: id}
		source.Fill(ctx, &preview.Draft{Account: preview.Person{DID: did}, Conversation: c})
		switch {
		case slices.ContainsFunc(c.Members, func(p preview.Person) bool { return p.DID == did }):
			theirs = append(theirs, id)
		case len(c.Members) == 2: // A group's members are not all listed.
			others = append(others, id)
		}
	}
	return theirs, others
}

func (a *app) printErasure(verb string, did syntax.DID, e ledgerfile.Erasure) {
	if a.json {
		a.printJSON(struct {
			DID string `json:"did"`
			ledgerfile.Erasure
		}{did.String(), e})
		return
	}
	a.print("%s %s addressed to %s.", verb, plain.Count(e.Texts, "text"), did)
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
