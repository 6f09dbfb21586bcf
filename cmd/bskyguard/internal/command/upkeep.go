package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/ledgerfile/pgstore"
)

func (a *app) upkeepCommands() []*cli.Command {
	var before time.Time
	beforeFlag := timeFlag("before", "move what is older than", &before)
	beforeFlag.Required = true
	return []*cli.Command{
		{Name: "init", Usage: "write the recommended policy, by default to bskyguard.toml; never overwrites", ArgsUsage: "[FILE]", Action: a.initPolicy},
		{
			Name: "compact", Usage: "move old, finished batches to an archive file",
			Description: "It says what it will move and asks first. Agents may keep running. Archived batches can no longer be undone.",
			Flags: append(confirmFlags(), beforeFlag, &cli.StringFlag{Name: "archive", Usage: "the new `FILE` to move it to", Validator: notBlank,
				DefaultText: "one beside the ledger's file, or else in the current directory"}),
			Action: a.withLedger(func(ctx context.Context, cmd *cli.Command) error { return a.compact(ctx, cmd, before) }),
		},
		{
			Name: "erase", Usage: "remove the texts addressed to a person from the ledger and its archives", ArgsUsage: "ACCOUNT",
			Description: accountHelp, Action: a.withLedger(a.erase),
			Flags: append(confirmFlags(), &cli.StringSliceFlag{Name: "convo", Usage: "the `ID` of a conversation that they are in, if the ledger cannot tell"}),
		},
		{Name: "repair", Usage: "save what is sound in a damaged ledger, and say what was lost", Action: a.repair},
		{
			Name: "copy", Usage: "copy a ledger to a new one; each is a file or a postgres:// URL", ArgsUsage: "FROM TO", Action: a.copy,
			Description: "TO must be empty, or an earlier copy of FROM, which is then brought up to date. FROM is left as it is, even in an old format.",
		},
		a.mockCommand(),
	}
}

func (a *app) upkeepOptions(dryRun bool) ledgerfile.UpkeepOptions {
	a.done.Store(0)
	return ledgerfile.UpkeepOptions{Account: a.only, DryRun: dryRun, Progress: func() { a.done.Add(1) }}
}

func (a *app) compact(ctx context.Context, cmd *cli.Command, before time.Time) error {
	archive := cmp.Or(cmd.String("archive"), a.newArchivePath())
	run := func(verb string, dryRun bool) (ledgerfile.Compaction, error) {
		c, err := a.ledger.Compact(ctx, before, archive, a.upkeepOptions(dryRun))
		if errors.Is(err, fs.ErrExist) {
			return c, exitError{err, exitBadInput}
		}
		if err == nil && (c.Rows > 0 || dryRun == cmd.Bool("dry-run")) {
			a.printCompaction(verb, c)
		}
		return c, err
	}
	if cmd.Bool("dry-run") || !cmd.Bool("yes") {
		found, err := run("To move:", true)
		if err != nil || cmd.Bool("dry-run") {
			return err
		}
		if found.Rows > 0 { // With nothing to move there may still be a killed run to tidy up after.
			if yes, err := a.confirm(ctx, cmd, "Move them?", "changed"); !yes {
				return err
			}
		}
	}
	if _, err := run("Moved", false); err != nil {
		return err
	}
	_, err := a.ledger.DropUnusedBlobs(ctx)
	return err
}

// newArchivePath returns a name that no other archive has.
func (a *app) newArchivePath() string {
	stem, now := strings.TrimSuffix(a.location, filepath.Ext(a.location)), a.ledger.Now()
	if isDatabase(a.location) {
		stem = "bskyguard"
	}
	return fmt.Sprintf("%s.archive-%s-%s.db", stem, now.Format(time.DateOnly), syntax.NewTIDFromTime(now, 0))
}

func (a *app) printCompaction(verb string, c ledgerfile.Compaction) {
	if c.Rows == 0 {
		a.printResult(c, "Nothing to move.")
	} else {
		a.printResult(c, "%s %s (%s) to %s", verb, strings.Replace(plain.Count(c.Batches, "batch"), "hs", "hes", 1), plain.Count(c.Rows, "row"), c.Archive)
	}
	if k := c.Kept; k.Unfinished+k.Recent+k.Linked > 0 {
		a.print("Older batches that stay: %d not finished, %d still needed by the guards, %d linked to another that stays.", k.Unfinished, k.Recent, k.Linked)
	}
}

func (a *app) erase(ctx context.Context, cmd *cli.Command) error {
	did, err := a.resolveAccount(ctx, cmd.Args().First())
	if err != nil {
		return err
	}
	var theirs, others []string // conversations that they are in, and that they are not in
	run := func(dryRun bool) (ledgerfile.Erasure, error) {
		e, err := a.ledger.Erase(ctx, did, slices.Concat(cmd.StringSlice("convo"), theirs), a.upkeepOptions(dryRun))
		e.UnknownConvos = slices.DeleteFunc(e.UnknownConvos, func(id string) bool { return slices.Contains(others, id) })
		return e, err
	}
	found, err := run(true)
	if err == nil && len(found.UnknownConvos) > 0 {
		theirs, others = a.sortConvos(ctx, did, found.UnknownConvos)
		found, err = run(true)
	}
	if err != nil {
		return err
	}
	if cmd.Bool("dry-run") || !cmd.Bool("yes") {
		a.printErasure("To erase:", did, found)
	}
	if yes, err := a.confirm(ctx, cmd, "Erase for good?", "changed"); !yes {
		return err
	}
	done, err := run(false)
	if err != nil {
		return err
	}
	a.printErasure("Erased", did, done)
	if a.accountGiven {
		a.print("What other accounts than %s wrote to them is still in the ledger.", a.personOf(a.only))
	}
	a.print("What was sent is still on Bluesky. Copies, exports, backups and PostgreSQL's WAL are beyond this command.")
	return nil
}

// sortConvos asks the platform, as each account, who is in some conversations. It returns
// those that did is in, and those that did is not.
func (a *app) sortConvos(ctx context.Context, did syntax.DID, ids []string) (theirs, others []string) {
	// What cannot be asked stays unknown, and the caller says so.
	_ = a.eachAccount(func(account syntax.DID) error {
		source := a.previews(ctx, account)
		for _, id := range ids {
			switch c := source.Conversation(ctx, id); {
			case slices.ContainsFunc(c.Members, func(p preview.Person) bool { return p.DID == did }):
				theirs = append(theirs, id)
			case len(c.Members) == 2: // A group's members are not all listed.
				others = append(others, id)
			}
		}
		return nil
	})
	return theirs, others
}

func (a *app) printErasure(verb string, did syntax.DID, e ledgerfile.Erasure) {
	a.printResult(struct {
		DID syntax.DID `json:"did"`
		ledgerfile.Erasure
	}{did, e}, "%s %s addressed to %s.", verb, plain.Count(e.Texts, "text"), did)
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

func (a *app) repair(ctx context.Context, _ *cli.Command) error {
	if err := a.locate(); err != nil {
		return err
	}
	if err := findLedger(ctx, a.location); err != nil {
		return err
	}
	repair := ledgerfile.Repair
	if isDatabase(a.location) {
		repair = pgstore.Repair
	}
	a.setBusy(true)
	losses, err := repair(ctx, a.location)
	if err != nil {
		return err
	}
	if len(losses) == 0 {
		a.printResult(list(losses), "The ledger is sound, and nothing was lost.")
		return nil
	}
	a.printResult(losses, "Lost %s:", plain.Count(len(losses), "row"))
	for _, l := range losses {
		if l.Line == 0 {
			a.print("%s. A draft that needs it cannot be sent.", l.Cause)
			continue
		}
		a.print("entry %d (%s): %s", l.Line, cmp.Or(l.Type, "of unknown type"), l.Cause)
		if l.Batch != "" {
			a.print("  It was about batch %s; check that batch's status.", l.Batch)
		}
		if l.DID != "" {
			a.print("  It was about %s; record that again.", l.DID)
		}
	}
	a.print("The ledger is now PAUSED. When you have checked what was lost, run bskyguard unpause.")
	return nil
}

func (a *app) copy(ctx context.Context, cmd *cli.Command) error {
	// Whoever names one account may hand the copy to someone who must not read the others.
	if a.accountGiven && len(a.settings.Accounts) > 1 {
		return badInput("a copy holds every account, so leave out --account; for one account's history, use export --entries")
	}
	from, to := cmd.Args().Get(0), cmd.Args().Get(1)
	src, err := a.openAt(ctx, from, mustExist, ledgerfile.WithoutUpgrade())
	if err != nil {
		return fmt.Errorf("FROM: %w", err)
	}
	defer src.Close()
	if isSameLedger(from, to) { // Opening it as TO could upgrade it, and copying could void its approvals.
		return badInput("FROM and TO are the same ledger")
	}
	dst, err := a.openAt(ctx, to, mayCreate)
	if err != nil {
		return fmt.Errorf("TO: %w", err)
	}
	defer dst.Close()
	rows, err := ledgerfile.Copy(ctx, dst, src)
	if err != nil {
		return err
	}
	a.printResult(map[string]int64{"rows": rows}, "Copied %s.", plain.Count(int(rows), "row"))
	drafts := 0
	pending, _ := dst.Pending(ctx) // The copy is made either way.
	for _, r := range pending {
		drafts += countRestored(r)
	}
	if drafts > 0 {
		a.warn("if the copy is put to use, %s will need a new approval there", plain.Count(drafts, "draft"))
	}
	return nil
}

// countRestored counts the items of r that await approval because the ledger is a copy.
func countRestored(r ledgerfile.Receipt) (n int) {
	for _, it := range r.Items {
		if it.State == ledgerfile.AwaitingApproval && it.Draft.Restored {
			n++
		}
	}
	return n
}

// mentionCopy names the batches that the owner might take for approved.
func (a *app) mentionCopy(receipts ...ledgerfile.Receipt) {
	for _, r := range receipts {
		if countRestored(r) > 0 {
			a.warn("batch %s needs a new approval, since this ledger is a copy; look at it, and then: bskyguard approve %[1]s", r.Batch)
		}
	}
}
